package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// This follows docs/storage.md.
func TestAConversationInAUsersFolderGoesOnFromABackupOfState(t *testing.T) {
	r, _ := standInRig(t)
	root := testenv.Dir(t)
	testenv.Write(t, filepath.Join(root, "project", "file"), "mine")
	r.Env["SHIM_WORKDIR"] = root
	r.Env["SHIM_WORKER_WAIT_S"] = "2"
	serve := r.Serve()
	talk := serve.Client().Talk("claude")
	talk.Say("[[note saved]]", rig.Args{"working_directory": "project"})
	serve.Stop()

	restored := testenv.Dir(t)
	rig.Shell(t, "cp", "-a", filepath.Join(serve.DataDir, "state"), restored)
	talk = talk.Via(r.Serve(rig.Env{"SHIM_DATA_DIR": restored}).Client())
	talk.Recalls("saved")
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "mine")

	// The folder itself may come back at another path.
	testenv.Must(t, os.Rename(filepath.Join(root, "project"), filepath.Join(root, "moved")))
	gone := talk.Send("hi")
	gone.Want(t, "failed", "workspace_error")
	rig.Contains(t, gone.RawError, "working_directory")
	talk.Say("[[note moved]]", rig.Args{"working_directory": "moved"})
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "mine")
	rig.Contains(t, talk.Say("[[recall]]").Output, "saved", "moved")
}

func TestAPinnedConversationPassesToAWorkerThatHasItsFolder(t *testing.T) {
	r, _ := standInRig(t)
	r.Split().Env["SHIM_WORKDIR"] = testenv.Dir(t)
	r.Env["SHIM_WORKER_WAIT_S"] = "2"
	client := r.Gateway().Client()
	first := r.Worker("claude")
	talk := client.Talk("claude")
	talk.Say("[[note a]]")
	first.Stop()
	r.Worker("claude", rig.Env{"SHIM_WORKDIR": testenv.Dir(t)}) // this worker never has the conversation's folder
	talk.Send("hi").Want(t, "failed", "agent_unavailable")

	replacement := r.Worker("claude")
	rig.Contains(t, talk.Recalls("a").Hint, "another worker")

	// A worker that ran at the same time as the conversation's holder may have a different folder under the same path.
	peer := r.Worker("claude")
	neighbour := r.Worker("claude", rig.Env{"SHIM_DATA_DIR": replacement.DataDir})
	rig.Equal(t, talk.Recalls("a").Hint, "")
	replacement.Stop()
	talk.Recalls("a")
	neighbour.Stop()
	refused := talk.Send("hi")
	refused.Want(t, "failed", "agent_unavailable")
	rig.Contains(t, refused.RawError, "SHIM_WORKDIR_SHARED")
	rig.Lacks(t, refused.RawError, "reset")
	peer.Stop()
	r.Worker("claude", rig.Env{"SHIM_DATA_DIR": peer.DataDir, "SHIM_WORKDIR_SHARED": "true"})
	talk.Recalls("a")
}
