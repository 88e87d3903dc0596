package e2e_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// startOnSmallDisk starts a service whose data folder is a file system of its own.
func startOnSmallDisk(t *testing.T, r *rig.Rig, command string, env ...rig.Env) (*rig.Service, testenv.SmallDisk) {
	const mount = `mount -t tmpfs -o size=64m tmpfs "$SHIM_DATA_DIR" && exec "$@"`
	wrapper := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"}
	service := r.StartWith(rig.Privileges{IsRoot: true, Wrapper: wrapper}, command, env...)
	return service, testenv.SmallDiskAt(t, fmt.Sprintf("/proc/%d/root%s", service.PID(), service.DataDir))
}

// A load balancer sends nothing to a process that is not ready, not even the reset that would free the disk.
func TestAFullDiskFailsAWorkersReadinessButNotThatOfServe(t *testing.T) {
	t.Parallel()
	worker, disk := startOnSmallDisk(t, rig.New(t).StandIn().Split(), "worker", rig.Env{"SHIM_AGENT": "claude"})
	disk.Fill()
	status, body := get(t, worker.URL+"/readyz")
	rig.Equal(t, status, http.StatusServiceUnavailable)
	rig.Contains(t, body, "disk is full")

	serve, disk := startOnSmallDisk(t, rig.New(t).StandIn(), "serve")
	talk := serve.Client().Talk("claude")
	talk.Say("hi")
	disk.Fill()
	status, _ = get(t, serve.URL+"/readyz")
	rig.Equal(t, status, http.StatusOK)
	wantRemoved(t, talk)
}

func TestAWorkerWithNoKeyOrNoCLIIsNotReadyAndLeavesTheWorkToOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	client := r.Gateway().Client()
	r.UnreadyWorker("claude", "workers.claude.existingSecret", rig.Env{"ANTHROPIC_API_KEY": "", "SHIM_CHART_VALUES": "workers.claude"})
	client.Talk("claude").Send("alone").Want(t, "failed", "auth_error")

	r.Worker("claude")
	r.UnreadyWorker("claude", "not installed", rig.Env{"SHIM_CLAUDE_BIN": "/not-installed"})
	completed := 0
	testenv.Eventually(t, 30*time.Second, "only the ready worker takes turns", func() bool {
		completed++
		if client.Talk("claude").Send("hi").State != "completed" {
			completed = 0
		}
		return completed == 20
	})
}

func TestAWorkerRefusesToStartBeforeItWaitsForItsServers(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	nowhere := testenv.FreeAddress()
	env := rig.Env{"SHIM_NATS_URL": "nats://" + nowhere, "SHIM_REDIS_URL": "redis://" + nowhere, "SHIM_CHART_VALUES": "workers.claude"}
	for remedy, more := range map[string]rig.Env{
		"SHIM_TRUSTED_CALLERS":             {"SHIM_LANDLOCK_ABI": "2"},
		"set workers.claude.mode to dense": {"SHIM_SANDBOX_SOCKET": "name", "SHIM_WORKDIR": r.Home},
		"agentshim sandbox init":           {"SHIM_SANDBOX_SOCKET": "name"},
	} {
		output, _ := r.Command(env.With(more), "worker", "--agent", "claude").CombinedOutput()
		rig.Contains(t, string(output), remedy)
	}
	output, _ := r.Command(rig.Env{"SHIM_SANDBOX_SOCKET": "name"}, "sandbox").CombinedOutput()
	rig.Contains(t, string(output), "first process")

	command := append(underFilter(refusingSubreapers), rig.Binary(t), "worker", "--agent", "claude")
	onOldGVisor := exec.Command(command[0], command[1:]...)
	onOldGVisor.Env = r.Env.With(env).List()
	output, _ = onOldGVisor.CombinedOutput()
	rig.Contains(t, string(output), "lacks PR_SET_CHILD_SUBREAPER", "gVisor")
}

func TestAWorkerDeletesTheTemporaryFoldersThatItsCrashHasLeft(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	temp := testenv.Dir(t)
	r.Env["TMPDIR"] = temp
	client := r.Gateway().Client()
	worker := r.Worker("claude")
	client.Talk("claude").Say("[[shell touch $TMPDIR/file]]")
	left, _ := filepath.Glob(temp + "/*/file")
	rig.Equal(t, len(left), 1)
	others := filepath.Join(temp, "agentshim-of-another", "file")
	testenv.Write(t, others, "")

	// As when a container is killed, nobody is left to clear up.
	worker.Signal(syscall.SIGSTOP)
	for _, reaper := range worker.Reapers() {
		testenv.Must(t, syscall.Kill(reaper, syscall.SIGKILL))
	}
	worker.Kill()
	testenv.Need(t, left[0])
	worker.Start()
	left, _ = filepath.Glob(temp + "/*/file")
	rig.Equal(t, left, []string{others})
}
