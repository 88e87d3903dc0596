package main

import (
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/scripted"
)

// benchHistory compares turns early and late in a conversation. The stand-in takes almost no time,
// so any growth is agentshim's.
func benchHistory(t testenv.T, o options) {
	prompt := "[[say ok]] " + scripted.Count(1000)
	results := newTable("a turn of 4 kB with the stand-in", "turns 2 to 9", "turns 200 to 207", "ratio")
	for _, d := range startDeployments(t, nil) {
		client := d.gateway.Client()
		var early, late samples
		for range o.rounds {
			short := client.Talk("claude")
			long := client.Talk("claude")
			for range 199 {
				long.Say(prompt)
			}
			short.Say(prompt)
			for range 8 {
				time.Sleep(10 * time.Millisecond)
				early.measure(func() { short.Say(prompt) })
				time.Sleep(10 * time.Millisecond)
				late.measure(func() { long.Say(prompt) })
			}
		}
		results.addRow(d.name, early, late, ratio(late, early))
	}
	results.print(t)
}
