package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const burstSize = 20

// benchCold times the turns that have to start a CLI, beside a bare CLI that starts in the same mode.
func benchCold(t testenv.T, o options) {
	for _, agent := range o.agents {
		compareColdStarts(t, o, agent)
	}
}

func compareColdStarts(t testenv.T, o options, agent string) {
	r := realCLIRig(t, agent)
	cli := newBareCLI(r, agent)
	// This must start before Split. Afterwards, a serve would join its NATS and take the worker's turns.
	serve := r.Serve(rig.Env{"SHIM_PERMISSION": "full"}) // The bare CLI has no sandbox either.
	gateway := r.Split().Gateway()
	onSplit := newShimClient(t, agent, gateway)
	restorer := &restorer{rig: r, client: onSplit, worker: r.Worker(agent)}

	bare := &contender{name: "bare CLI", begin: cli.startedOnDemand}
	inBursts := []*contender{
		bare,
		{name: serveName, begin: newShimClient(t, agent, serve).sendMessages},
		{name: splitName, begin: onSplit.sendMessages},
	}
	contenders := append(slices.Clone(inBursts), &contender{name: "a restore on another worker", begin: restorer.begin})
	for range o.rounds {
		runRound(t, contenders, 0)
	}
	bursts := map[*contender]samples{}
	for range max(o.rounds/2, 1) {
		for _, c := range inBursts {
			bursts[c] = append(bursts[c], timeBurst(t, c)...)
		}
	}

	results := newTable(agent+", with no spare", "first turn", "of bare", fmt.Sprint(burstSize, " at once"), "of bare")
	for _, c := range contenders {
		results.addRow(c.name, c.firstTurns, ratio(c.firstTurns, bare.firstTurns), bursts[c], ratio(bursts[c], bursts[bare]))
	}
	results.print(t)
	stopAll(serve, gateway, restorer.worker)
}

// restorer begins conversations whose first timed turn has to be restored on a new worker.
type restorer struct {
	rig    *rig.Rig
	client *shimClient
	worker *rig.Service
}

// begin takes one turn, and then replaces the worker.
func (r *restorer) begin() conversation {
	moved := r.client.sendMessages()
	moved.say("first")
	r.worker.Stop()
	workerMetrics := newMetrics()
	r.worker = r.rig.Worker(r.client.agent, workerMetrics.env())
	// A worker checks its CLI at the first start, so another conversation has to go first.
	r.client.sendMessages().say("warm up")

	end := func() {
		coldStarts := fmt.Sprintf(`agentshim_starts_total{agent=%q,start="cold"}`, r.client.agent)
		testenv.Eventually(r.client.t, time.Minute, "the new worker has started a CLI for both conversations", func() bool {
			return workerMetrics.read(coldStarts) == 2
		})
		moved.end()
	}
	return conversation{say: moved.say, end: end}
}

// timeBurst returns one sample: the time until burstSize simultaneous first turns have all been answered.
func timeBurst(t testenv.T, c *contender) samples {
	conversations := make([]conversation, burstSize)
	for i := range conversations {
		conversations[i] = c.begin()
	}
	waitForIdleCPU()
	var took samples
	took.measure(func() {
		inParallel(burstSize, func(i int) { rig.Contains(t, conversations[i].say("[[say here]]"), "here") })
	})
	inParallel(burstSize, func(i int) { conversations[i].end() })
	return took
}
