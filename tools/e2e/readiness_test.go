package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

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
