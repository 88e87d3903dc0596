package main

import (
	"cmp"
	"slices"

	"github.com/agentshim/agentshim/internal/testenv"
)

// benchTurns times first turns and follow-ups with each real CLI: bare, through the peers, and through agentshim.
func benchTurns(t testenv.T, o options) {
	for _, agent := range o.agents {
		compareTurns(t, o, agent)
	}
}

func compareTurns(t testenv.T, o options, agent string) {
	r := realCLIRig(t, agent)
	cli := newBareCLI(r, agent)
	serve := r.Serve(withSpare)
	gateway := r.Split().Gateway(withSpare)
	worker := r.Worker(agent, withSpare)
	onServe := &shimClient{t: t, agent: agent, gateway: serve, spareWorker: serve}
	onSplit := &shimClient{t: t, agent: agent, gateway: gateway, spareWorker: worker}

	warm := &contender{name: "bare CLI, started ahead", begin: cli.startedAhead}
	newProcess := &contender{name: "a new process for each turn", begin: cli.startedForEachTurn}
	peers := peersOf(cli)
	contenders := slices.Concat([]*contender{warm, newProcess}, peers, []*contender{
		{name: serveName, begin: onServe.sendMessages},
		{name: splitName, begin: onSplit.sendMessages},
		{name: "serve, ask_" + agent, begin: onServe.ask, firstTurnOnly: true},
	})
	for range o.rounds {
		runRound(t, contenders, o.followUps)
	}

	quickestPeer := slices.MinFunc(peers, func(a, b *contender) int { return cmp.Compare(a.firstTurns.median(), b.firstTurns.median()) })
	results := newTable(agent, "first turn", "the quickest peer takes", "follow-up", "over bare", "a new process takes")
	for _, c := range contenders {
		results.addRow(
			c.name,
			c.firstTurns,
			ratio(quickestPeer.firstTurns, c.firstTurns),
			c.followUps,
			difference(c.followUps, warm.followUps),
			ratio(newProcess.followUps, c.followUps),
		)
	}
	results.print(t)
	stopAll(serve, gateway, worker)
}
