package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// repository makes one with that many source-like files of about 4 kB, and returns its folder.
func repository(t testenv.T, count int) string {
	dir := testenv.Dir(t)
	files := map[string]string{}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		var text strings.Builder
		for range 20 + random.IntN(200) {
			fmt.Fprintf(&text, "\tvalue%d := compute(%d, \"text\")\n", random.IntN(100), random.IntN(10000))
		}
		files[fmt.Sprintf("p%d/q%d/file%d.go", i%30, i%23, i)] = text.String()
	}
	testenv.Commit(t, dir, files)
	return dir
}

// benchWorkspace uses the stand-in, so that only our own work on the files is timed.
func benchWorkspace(t testenv.T, o options) {
	origin := repository(t, 10_000)
	metrics := withMetrics()
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
	client := r.Gateway().Client()
	worker := r.Worker("claude", metrics)
	local := rig.New(t).StandIn().Local()
	empty := client.Talk("claude")
	large := client.Talk("claude", rig.Args{"repo": "file://" + origin})
	own := local.Stdio(origin, nil).Talk("claude")
	var clone, cachedClone, restore, coldStart samples
	clone.time(func() { large.Say("first") })
	cachedClone.time(func() { client.Talk("claude").Say("first", rig.Args{"repo": "file://" + origin}) })
	empty.Say("first")
	own.Say("first")

	const change = "[[shell echo more >> p0/q0/file0.go]]"
	empty.Say("[[shell mkdir -p p0/q0]]")
	var idle, edit [3]samples
	for range 3 * o.rounds {
		for i, talk := range []*rig.Conversation{empty, large, own} {
			idle[i].time(func() { talk.Say("no tool") })
			edit[i].time(func() { talk.Say(change) })
		}
	}
	storedSoFar := func() float64 {
		time.Sleep(50 * time.Millisecond) // a turn is counted after its answer
		return metric(metrics, `agentshim_checkpoint_bytes_total{agent="claude"}`)
	}
	before := storedSoFar()
	large.Say(change)
	stored := storedSoFar() - before
	for range 3 {
		worker.Stop()
		worker = r.Worker("claude")
		waitForQuiet()
		coldStart.time(func() { empty.Say("moved") })
		restore.time(func() { large.Say("moved") })
	}
	row := func(name string, of, beside samples) string {
		return fmt.Sprintf("%s\t%v\t%+.1f", name, of, of.median()-beside.median())
	}
	report(t, "a repository of 10,000 files\ttime\tover an empty workspace",
		row("no tool call", idle[1], idle[0]), row("one file changed", edit[1], edit[0]), row("restore on another worker", restore, coldStart),
		row("first clone", clone, coldStart), row("clone from the cache", cachedClone, coldStart),
		row("the user's folder: no tool call", idle[2], idle[0]), row("the user's folder: one file changed", edit[2], edit[0]))
	fmt.Printf("One more line in one file stored %.0f bytes.\n", stored)
}
