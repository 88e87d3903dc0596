package adapters_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
)

// toolResults returns the events of that kind.
func toolResults(client *rig.Client, jobID string) []job.Event {
	events, err := job.DecodeEvents(client.ReadAll("read_job", rig.Args{"job_id": jobID, "part": "events"}))
	testenv.Must(client.T, err)
	return slices.DeleteFunc(events, func(event job.Event) bool { return event.Kind != job.EventToolResult })
}

func TestEventsKeepEachCommandsExitCodeAndTheEndOfItsOutput(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Serve().Client()
		done := client.Talk(agent).Say("[[shell echo 1 failed; exit 3]] [[shell seq 100000; echo " + rig.Token + "]] [[say All tests pass.]]")

		results := toolResults(client, done.JobID)
		rig.Equal(t, []any{results[0].ExitCode, results[0].Failed, strings.TrimSpace(results[0].Output)}, []any{new(3), true, "1 failed"})
		rig.Equal(t, []any{results[1].ExitCode, results[1].Failed, len(results[1].Output)}, []any{new(0), false, 2000})
		rig.Contains(t, results[1].Output, "\n100000\n")
		rig.Lacks(t, results[1].Output, rig.Token)
	})
}
