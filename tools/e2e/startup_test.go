package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// refusal runs a command that must not start, and returns what it said.
func refusal(t *testing.T, r *rig.Rig, env rig.Env, args ...string) string {
	t.Helper()
	cmd := r.Command(rig.Env{"SHIM_LISTEN": testenv.FreeAddress()}.With(env), args...)
	var output strings.Builder
	cmd.Stderr = &output
	testenv.Must(t, cmd.Start())
	defer time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() != 2 {
		t.Fatalf("%v ended with %v, and said %s", args, err, &output)
	}
	return output.String()
}

func TestAServiceThatCannotStartSaysWhy(t *testing.T) {
	r, _ := standInRig(t)
	rig.Contains(t, refusal(t, r, rig.Env{"SHIM_TOKEN": ""}, "gateway"), "SHIM_NATS_URL", "SHIM_REDIS_URL", "SHIM_TOKEN")
	rig.Contains(t, refusal(t, r, nil, "worker"), "SHIM_NATS_URL", "SHIM_AGENT")
	rig.Contains(t, refusal(t, r, nil, "serve", "--permission", "root"), `SHIM_PERMISSION is "root"`)
	rig.Contains(t, refusal(t, r, rig.Env{"SHIM_ISOLATION": "context", "SHIM_READ_PATHS": r.Home}, "serve"), "every agent may read")
	running := r.Serve()
	rig.Contains(t, refusal(t, r, rig.Env{"SHIM_LISTEN": running.Address, "SHIM_DATA_DIR": testenv.Dir(t)}, "serve"), "SHIM_LISTEN")
	rig.Contains(t, refusal(t, r, nil, "serve"), "SHIM_DATA_DIR")

	r.Split()
	for _, name := range []string{"SHIM_REDIS_URL", "SHIM_NATS_URL"} {
		for _, password := range []string{"wrong-secret", "bad%secret", "bad/secret"} {
			said := refusal(t, r, rig.Env{name: strings.Replace(r.Env[name], testenv.Password, password, 1)}, "gateway")
			rig.Contains(t, said, name)
			rig.Lacks(t, said, "secret")
		}
	}
	_, evicting := testenv.Redis(t, "--maxmemory-policy", "allkeys-lru")
	rig.Contains(t, refusal(t, r, rig.Env{"SHIM_REDIS_URL": evicting}, "gateway"), "noeviction")
	_, forgetful := testenv.Redis(t, "--appendfsync", "everysec")
	rig.Contains(t, r.Gateway(rig.Env{"SHIM_REDIS_URL": forgetful}).Log(), "--appendfsync always")
}

func TestServicesMayStartBeforeRedisAndNATS(t *testing.T) {
	r, _ := standInRig(t)
	gateway := r.Split().Gateway()
	worker := r.Worker("claude")
	for _, server := range []*testenv.Server{gateway.Server, worker.Server, r.Redis, r.NATS} {
		server.Stop()
	}
	for _, server := range []*testenv.Server{gateway.Server, worker.Server, r.Redis, r.NATS} {
		server.Start()
	}
	gateway.WaitReady()
	gateway.Client().Talk("claude").Say("hi")
}
