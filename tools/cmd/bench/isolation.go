package main

import (
	"fmt"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchIsolation sets the context isolation, with its key proxy, beside a CLI with no confinement at all.
func benchIsolation(t testenv.T, o options) {
	rows := []string{"the context isolation adds\tto a start\tto a follow-up"}
	compare := func(name, agent string, r *rig.Rig, rounds int) {
		var both []*contender
		for _, isolation := range []string{"user", "context"} {
			serve := r.Serve(rig.Env{"SHIM_ISOLATION": isolation, "SHIM_PERMISSION": "full", "SHIM_DATA_DIR": testenv.Dir(t)})
			defer serve.Stop()
			both = append(both, &contender{name: isolation, begin: (&ours{t: t, agent: agent, gateway: serve}).talk})
		}
		for range rounds {
			race(t, both, o.followUps)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s", name, both[1].first.over(both[0].first), both[1].followUp.over(both[0].followUp)))
	}
	compare("stand-in, which needs no proxy", "claude", rig.New(t).StandIn(), o.rounds)
	for _, agent := range o.agents {
		compare(agent, agent, realRig(t, agent), o.rounds)
	}
	report(t, rows...)
}
