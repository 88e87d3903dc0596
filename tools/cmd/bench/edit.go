package main

import "github.com/agentshim/agentshim/internal/testenv"

// benchEdit times a first turn on a laptop, with the default permission and no spare, beside a new bare CLI with no sandbox.
func benchEdit(t testenv.T, o options) {
	results := newTable("a first turn with edit and no spare", "bare CLI", serveName, "of bare")
	for _, agent := range o.agents {
		r := realCLIRig(t, agent)
		serve := r.Serve()
		bare := &contender{name: "bare CLI", begin: newBareCLI(r, agent).startedOnDemand}
		ours := &contender{name: serveName, begin: newShimClient(t, agent, serve).sendMessages}
		for range 3 * o.rounds {
			runRound(t, []*contender{bare, ours}, 0)
		}
		results.addRow(agent, bare.firstTurns, ours.firstTurns, ratio(ours.firstTurns, bare.firstTurns))
		serve.Stop()
	}
	results.print(t)
}
