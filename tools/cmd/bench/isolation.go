package main

import (
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchIsolation measures what the context isolation mode, with its key proxy, adds to a CLI that is not confined at all.
func benchIsolation(t testenv.T, o options) {
	results := newTable("the context isolation adds", "to a start", "to a follow-up")
	start, followUp := isolationCost(rig.New(t).StandIn(), o, "claude")
	results.addRow("stand-in, which needs no proxy", start, followUp)
	for _, agent := range o.agents {
		start, followUp := isolationCost(realCLIRig(t, agent), o, agent)
		results.addRow(agent, start, followUp)
	}
	results.print(t)
}

// isolationCost returns the formatted time that isolation adds to a first turn and to a follow-up.
func isolationCost(r *rig.Rig, o options, agent string) (start, followUp string) {
	serveIn := func(mode string) *rig.Service {
		return r.Serve(rig.Env{"SHIM_ISOLATION": mode, "SHIM_PERMISSION": "full", "SHIM_DATA_DIR": testenv.Dir(r.T)})
	}
	userServe := serveIn("user")
	contextServe := serveIn("context")
	defer stopAll(contextServe, userServe)

	unconfined := &contender{name: "user", begin: newShimClient(r.T, agent, userServe).sendMessages}
	confined := &contender{name: "context", begin: newShimClient(r.T, agent, contextServe).sendMessages}
	for range o.rounds {
		runRound(r.T, []*contender{unconfined, confined}, o.followUps)
	}
	return difference(confined.firstTurns, unconfined.firstTurns), difference(confined.followUps, unconfined.followUps)
}
