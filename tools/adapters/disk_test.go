package adapters_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// startOnSmallDisk starts a worker whose data folder is a small file system, in a namespace of its own.
// It also returns the path by which the test can reach that folder.
func startOnSmallDisk(r *rig.Rig, agent string) (worker *rig.Service, dataDir string) {
	mount := `mount -t tmpfs -o size=48m tmpfs "$SHIM_DATA_DIR" && exec "$@"`
	small := rig.Privileges{IsRoot: true, Wrapper: []string{"unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"}}
	worker = r.StartWith(small, "worker", rig.Env{"SHIM_AGENT": agent, "SHIM_ISOLATION": "user", "SHIM_WORKER_WAIT_S": "1"})
	return worker, fmt.Sprintf("/proc/%d/root%s", worker.PID(), worker.DataDir)
}

func TestATurnOnAFullDiskNeverPassesForSaved(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Split().Gateway().Client()
		worker, dataDir := startOnSmallDisk(r, agent)
		talk := client.Talk(agent, full)
		talk.Say("[[note a]]")

		// The disk is full for a part of the turn only, which leaves a gap in the transcript.
		filler := filepath.Join(worker.DataDir, "filler")
		turn := talk.Send("[[note b]] [[shell cat /dev/zero > " + filler + "]] [[wait 300ms]] [[shell rm " + filler + "]]")
		rig.Contains(t, turn.RawError+turn.Hint, "disk was full")
		talk.Recalls("a")

		if os.WriteFile(filepath.Join(dataDir, "filler"), make([]byte, 48<<20), 0o600) == nil {
			t.Fatal("the disk did not fill")
		}
		asked := len(r.Model.Requests(""))
		turn = talk.Send("[[note c]]")
		turn.Want(t, "failed", "store_error")
		rig.Contains(t, turn.RawError, "disk is full", "SHIM_DATA_DIR")
		rig.Contains(t, worker.Log(), "disk is full")
		rig.Equal(t, len(r.Model.Requests("")), asked)

		other := r.Worker(agent, rig.Env{"SHIM_ISOLATION": "user"})
		talk.Recalls("a")
		other.Stop()
		testenv.Must(t, os.Remove(filepath.Join(dataDir, "filler")))
		testenv.Eventually(t, 20*time.Second, "the worker has room", func() bool {
			return strings.Contains(worker.Log(), "takes work again")
		})
	})
}
