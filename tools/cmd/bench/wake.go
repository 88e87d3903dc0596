package main

import (
	"fmt"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchWake times how long after a job's end its waiter has the answer. The end is completedAt,
// which is taken before the outcome is written and rounded down, so this includes that write.
func benchWake(t testenv.T, o options) {
	local := rig.New(t).StandIn().Local()
	split := rig.New(t).StandIn().Split()
	split.Worker("claude")
	rows := []string{"from a job's end to wait_for_job's answer\ttime"}
	for _, way := range []struct {
		name   string
		client *rig.Client
	}{
		{"stdio, local engine", local.Stdio(local.Home, nil)}, {"HTTP, serve", rig.New(t).StandIn().Serve().Client()}, {"HTTP, gateway and worker", split.Gateway().Client()},
	} {
		var took samples
		for range 5 * o.rounds {
			id := way.client.Ask("claude", "[[wait 50ms]]")
			way.client.Answer(id)
			answered := time.Now()
			ended, err := time.Parse(time.RFC3339, way.client.Status(id).CompletedAt)
			testenv.Must(t, err)
			took.add(answered.Sub(ended))
		}
		rows = append(rows, fmt.Sprintf("%s\t%v", way.name, took))
	}
	report(t, rows...)
}
