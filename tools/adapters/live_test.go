package adapters_test

import (
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestARunningTurnsFilesAndDiffAreThoseOfItsLastStep(t *testing.T) {
	t.Parallel()
	client := rig.New(t).Only("claude").Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client()
	talk := client.Talk("claude")
	turn := talk.Send("[[shell echo early > file]] [[shell echo late > file; sleep 600]]", rig.Args{"wait_s": 0})
	testenv.Eventually(t, time.Minute, "the first step is saved", func() bool { return len(client.Status(turn.JobID).ChangedFiles) > 0 })

	status := client.Status(turn.JobID)
	rig.Equal(t, []any{status.Status, status.ChangedFiles, status.Usage.InputTokens > 0}, []any{"running", []string{"file"}, true})
	rig.Equal(t, client.ReadAll("read_file", with(talk.Args, rig.Args{"path": "file"})), "early\n")
	rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff"}), "\n+early\n")
	client.Call("kill_job", rig.Args{"job_id": turn.JobID})
}
