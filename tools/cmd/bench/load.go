package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const loadConversations = 32

// roomForLoad lets one worker run all of the conversations at once.
var roomForLoad = rig.Env{"SHIM_MAX_TURNS": "64", "SHIM_MEMORY_MB": "16000"}

// benchLoad measures the most turns a second, and the time of a turn at a fixed rate.
// The load comes from this process, so it competes for the same cores.
func benchLoad(t testenv.T, _ options) {
	const duration = 10 * time.Second
	results := newTable("32 contexts with the stand-in", "turns a second", "at 250 a second", "p99")
	for _, d := range startDeployments(t, roomForLoad) {
		maxTurnRate(t, d.gateway, time.Second) // This starts the CLIs.
		rate := maxTurnRate(t, d.gateway, duration)
		paced := sendTurns(t, d.gateway, duration, 250)
		results.addRow(d.name, rounded(rate, 0), paced, rounded(paced.quantile(0.99), 1))
	}
	results.print(t)
}

// maxTurnRate sends turns as fast as they are answered, and returns how many that was a second.
func maxTurnRate(t testenv.T, gateway *rig.Service, duration time.Duration) float64 {
	return float64(len(sendTurns(t, gateway, duration, 0))) / duration.Seconds()
}

// sendTurns keeps the conversations busy for a while, and returns the time of each turn. If perSecond is not zero,
// the turns follow a schedule at that total rate. A turn's time then counts from when it was due, so that one
// slow turn cannot hide the delay of the turns behind it.
func sendTurns(t testenv.T, gateway *rig.Service, duration time.Duration, perSecond float64) samples {
	took := make([]samples, loadConversations)
	start := time.Now()
	inParallel(loadConversations, func(i int) {
		for turn := 0; time.Since(start) < duration; turn++ {
			due := time.Now()
			if perSecond > 0 {
				earlierTurns := float64(turn*loadConversations + i)
				due = start.Add(time.Duration(earlierTurns / perSecond * float64(time.Second)))
				time.Sleep(time.Until(due))
			}
			postTurn(t, gateway, "claude", fmt.Sprint("load-", i), fmt.Sprint("[[say ok]] ", turn))
			took[i].add(time.Since(due))
		}
	})
	return slices.Concat(took...)
}
