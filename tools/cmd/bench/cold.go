package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchCold times the turns that have to start a CLI, beside a bare one in the same mode.
func benchCold(t testenv.T, o options) {
	for _, agent := range o.agents {
		r := realRig(t, agent)
		bare := newBare(r, agent)
		serve := r.Serve(rig.Env{"SHIM_PERMISSION": "full"}) // the bare CLI has no sandbox either
		// After Split, a serve would join its NATS and take the worker's turns.
		sandboxed := r.Serve(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t)})
		gateway := r.Split().Gateway()
		worker := r.Worker(agent)
		laptop := &ours{t: t, agent: agent, gateway: serve}
		split := &ours{t: t, agent: agent, gateway: gateway}
		moved := func() conversation {
			moving := split.talk()
			moving.say("first")
			worker.Stop()
			metrics := withMetrics()
			worker = r.Worker(agent, metrics)
			split.talk().say("a worker's first start also looks the CLI over")
			return conversation{say: moving.say, end: func() {
				testenv.Eventually(t, time.Minute, "the new worker has started a CLI for both conversations", func() bool {
					return metric(metrics, fmt.Sprintf(`agentshim_starts_total{agent=%q,start="cold"}`, agent)) == 2
				})
				moving.end()
			}}
		}
		all := []*contender{
			{name: "bare CLI", begin: bare.onDemand}, {name: "serve", begin: laptop.talk}, {name: "gateway and worker", begin: split.talk}, {name: "a restore on another worker", begin: moved},
			{name: "serve, with the CLI's own sandbox", begin: (&ours{t: t, agent: agent, gateway: sandboxed}).talk},
		}
		for range o.rounds {
			race(t, all, 0)
		}
		bursts := make([]samples, 3)
		for range max(o.rounds/2, 1) {
			for i := range bursts {
				burst(t, all[i], &bursts[i])
			}
		}
		rows := []string{agent + ", with no spare\tfirst turn\tof bare\t20 at once\tof bare"}
		for i, took := range append(bursts, nil, nil) {
			rows = append(rows, fmt.Sprintf("%s\t%v\t%s\t%v\t%s", all[i].name, all[i].first, all[i].first.times(all[0].first), took, took.times(bursts[0])))
		}
		report(t, rows...)
		_ = serve.Stop()
		_ = sandboxed.Stop()
		_ = gateway.Stop()
		_ = worker.Stop()
	}
}

func burst(t testenv.T, c *contender, took *samples) {
	conversations := make([]conversation, 20)
	for i := range conversations {
		conversations[i] = c.begin()
	}
	waitForQuiet()
	took.time(func() {
		together(len(conversations), func(i int) { rig.Contains(t, conversations[i].say("[[say here]]"), "here") })
	})
	together(len(conversations), func(i int) { conversations[i].end() })
}

func together(count int, work func(i int)) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { work(i) })
	}
	all.Wait()
}
