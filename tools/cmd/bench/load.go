package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const loadContexts = 32

var roomForLoad = rig.Env{"SHIM_MAX_TURNS": "64", "SHIM_MEMORY_MB": "16000"}

// drive keeps the contexts busy for a while. With a rate, a turn's time counts from when it was
// due, so that one slow turn cannot hide those that it holds up.
func drive(t testenv.T, gateway *rig.Service, lasting time.Duration, rate float64) samples {
	took := make([]samples, loadContexts)
	start := time.Now()
	together(loadContexts, func(i int) {
		for turn := 0; time.Since(start) < lasting; turn++ {
			due := time.Now()
			if rate > 0 {
				due = start.Add(time.Duration(float64(turn*loadContexts+i) / rate * float64(time.Second)))
				time.Sleep(time.Until(due))
			}
			postTurn(t, gateway, "claude", fmt.Sprint("load-", i), fmt.Sprint("[[say ok]] ", turn))
			took[i].add(time.Since(due))
		}
	})
	return slices.Concat(took...)
}

// benchLoad finds the most turns a second. The load comes from this process, on the same cores.
func benchLoad(t testenv.T, _ options) {
	const lasting = 10 * time.Second
	rows := []string{"32 contexts with the stand-in\tturns a second\tat 250 a second\tp99"}
	for i, service := range setUps(t, roomForLoad) {
		drive(t, service, time.Second, 0)
		most := drive(t, service, lasting, 0)
		paced := drive(t, service, lasting, 250)
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%v\t%.1f", setUpNames[i], float64(len(most))/lasting.Seconds(), paced, paced.quantile(0.99)))
	}
	report(t, rows...)
}
