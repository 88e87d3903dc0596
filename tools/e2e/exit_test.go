package e2e_test

import (
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAskFailsIfItsTurnOrItsAnswerIsNotKept(t *testing.T) {
	r, _ := standInRig(t)
	remote := rig.Env{"SHIM_URL": r.Serve(rig.Env{"SHIM_MAX_WORKSPACE_MB": "1"}).URL}
	if ran := r.Run(remote, "ask", "claude", "-c", "big", megabyteOfNoise+"[[say answer]]"); ran.Code != 1 || ran.Out != "answer\n" {
		t.Errorf("a turn that could not be saved gave %+v", ran)
	}

	fullDisk, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer fullDisk.Close()
	for _, args := range [][]string{{"claude"}, {"claude,claude"}, {"claude", "--stream"}, {"claude", "--background"}} {
		cmd := r.Command(remote, append(append([]string{"ask"}, args...), "hi")...)
		cmd.Stdout = fullDisk
		err := cmd.Run()
		if cmd.ProcessState.ExitCode() != 2 {
			t.Errorf("ask %v to a full disk ended with %v", args, err)
		}
	}
}
