package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/internal/testenv"
)

// benchTurns is the main table: first turns and follow-ups, with each real CLI.
func benchTurns(t testenv.T, o options) {
	for _, agent := range o.agents {
		r := realRig(t, agent)
		bare := newBare(r, agent)
		serve := r.Serve(withSpare)
		gateway := r.Split().Gateway(withSpare)
		worker := r.Worker(agent, withSpare)
		laptop := &ours{t: t, agent: agent, gateway: serve, worker: serve}
		split := &ours{t: t, agent: agent, gateway: gateway, worker: worker}

		warm := &contender{name: "bare CLI, started ahead", begin: bare.ahead}
		perTurn := &contender{name: "a new process for each turn", begin: bare.oneShot}
		peers := bare.peers()
		all := slices.Concat([]*contender{warm, perTurn}, peers, []*contender{
			{name: "serve", begin: laptop.talk}, {name: "gateway and worker", begin: split.talk}, {name: "serve, ask_" + agent, begin: laptop.ask, firstOnly: true},
		})
		for range o.rounds {
			race(t, all, o.followUps)
		}
		quickest := slices.MinFunc(peers, func(a, b *contender) int { return cmp.Compare(a.first.median(), b.first.median()) })
		rows := []string{agent + "\tfirst turn\tthe quickest peer takes\tfollow-up\tover bare\ta new process takes"}
		for _, c := range all {
			rows = append(rows, fmt.Sprintf("%s\t%v\t%s\t%v\t%s\t%s", c.name, c.first, quickest.first.times(c.first), c.followUp, c.followUp.over(warm.followUp), perTurn.followUp.times(c.followUp)))
		}
		report(t, rows...)
		_ = serve.Stop()
		_ = gateway.Stop()
		_ = worker.Stop()
	}
}
