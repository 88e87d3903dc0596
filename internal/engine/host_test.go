package engine

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

func TestOnlyANewerBinaryReplacesTheEngineAndOnlyOnceItIsIdle(t *testing.T) {
	settings, err := config.Load(map[string]string{"SHIM_DATA_DIR": testenv.Dir(t)})
	testenv.Must(t, err)
	var hasJobs, left atomic.Bool
	host, err := Listen(HostOptions{Settings: settings, Version: "v1.2.0", Handler: http.NotFoundHandler(), HasJobs: hasJobs.Load, StopProcess: func() { left.Store(true) }})
	testenv.Must(t, err)
	defer host.Close()
	isServed := func(version string) bool {
		request, _ := http.NewRequest(http.MethodGet, "http://localhost/", nil)
		request.Header.Set(api.VersionHeader, version)
		response, err := send(settings, request)
		return err == nil && response.Body.Close() == nil
	}
	if !isServed("v1.1.0") || !isServed("dev") || !isServed("v1.2.0") || left.Load() {
		t.Fatal("a binary that is not newer was turned away")
	}
	hasJobs.Store(true)
	if !isServed("v1.10.0") || left.Load() {
		t.Fatal("the engine left with a job running")
	}
	hasJobs.Store(false)
	if isServed("v1.10.0") || !left.Load() {
		t.Fatal("the idle engine stayed")
	}
}
