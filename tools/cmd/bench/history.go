package main

import (
	"fmt"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/scripted"
)

// benchHistory times our share of a turn early and late in a conversation. The stand-in's own is next to none.
func benchHistory(t testenv.T, o options) {
	rows := []string{"a turn of 4 kB with the stand-in\tturns 2 to 9\tturns 200 to 207\tratio"}
	for i, service := range setUps(t, nil) {
		client := service.Client()
		var early, late samples
		prompt := "[[say ok]] " + scripted.Count(1000)
		for range o.rounds {
			young := client.Talk("claude")
			old := client.Talk("claude")
			for range 199 {
				old.Say(prompt)
			}
			young.Say(prompt)
			for range 8 {
				time.Sleep(10 * time.Millisecond)
				early.time(func() { young.Say(prompt) })
				time.Sleep(10 * time.Millisecond)
				late.time(func() { old.Say(prompt) })
			}
		}
		rows = append(rows, fmt.Sprintf("%s\t%v\t%v\t%s", setUpNames[i], early, late, late.times(early)))
	}
	report(t, rows...)
}
