package main

import (
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchWake measures the time from a job's end until a waiting call has its answer. The end is the job's completedAt.
// That time is taken before the outcome is written, and is rounded down, so the result includes the write.
func benchWake(t testenv.T, o options) {
	local := rig.New(t).StandIn().Local()
	split := rig.New(t).StandIn().Split()
	split.Worker("claude")
	results := newTable("from a job's end to wait_for_job's answer", "time")
	for _, route := range []struct {
		name   string
		client *rig.Client
	}{
		{"stdio, local engine", local.Stdio(local.Home, nil)},
		{"HTTP, " + serveName, rig.New(t).StandIn().Serve().Client()},
		{"HTTP, " + splitName, split.Gateway().Client()},
	} {
		var took samples
		for range 5 * o.rounds {
			took.add(wakeDelay(t, route.client))
		}
		results.addRow(route.name, took)
	}
	results.print(t)
}

func wakeDelay(t testenv.T, client *rig.Client) time.Duration {
	jobID := client.Ask("claude", "[[wait 50ms]]")
	client.Answer(jobID)
	answered := time.Now()
	ended, err := time.Parse(time.RFC3339, client.Status(jobID).CompletedAt)
	testenv.Must(t, err)
	return answered.Sub(ended)
}
