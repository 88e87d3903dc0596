package main

import (
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchBestOf measures what a best_of adds to its slowest attempt, in copies of Go's source.
func benchBestOf(t testenv.T, o options) {
	p := makeGoProject(t)
	r := rig.New(t).Local()
	client := r.Stdio(newScripts(r, "claude", p, "file://"+p.dir).kept, nil)
	args := rig.Args{
		"agents": o.agents,
		"text":   "[[wait 2s]] [[shell echo right > sum]] [[wait 2s]] [[say Done.]]",
		"verify": "grep right sum",
	}
	var wholes, slowest samples
	for range o.rounds {
		var result api.BestOfResult
		wholes.measure(func() { client.Decode("best_of", args, &result) })
		rig.Equal(t, result.State, "completed")
		var longest time.Duration
		for _, attempt := range result.Attempts {
			longest = max(longest, time.Duration(attempt.DurationS*float64(time.Second)))
		}
		slowest.add(longest)
	}
	results := newTable("best_of", "the whole call", "its slowest attempt", "difference")
	results.addRow("one attempt by each agent", wholes, slowest, difference(wholes, slowest))
	results.print(t)
}
