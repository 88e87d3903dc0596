// Package adapters_test is the one suite that every adapter must pass, with its real CLI behind
// `agentshim serve`. `make test-clis` runs it against other versions of the CLIs.
package adapters_test

import (
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// TestMain has the usage of every turn checked against what the scripted API reported.
func TestMain(m *testing.M) {
	if err := os.Setenv(rig.CheckUsageVariable, "true"); err != nil {
		panic(err)
	}
	m.Run()
}

// forEachAgent runs a test on a machine of its own for each agent.
func forEachAgent(t *testing.T, test func(t *testing.T, r *rig.Rig, agent string)) {
	t.Parallel()
	for _, agent := range config.BuiltInAgents() {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			test(t, rig.New(t).Only(agent), agent)
		})
	}
}

// forEachIsolation is forEachAgent under both isolations.
func forEachIsolation(t *testing.T, test func(t *testing.T, r *rig.Rig, agent string)) {
	t.Parallel()
	for _, isolation := range []string{"user", "context"} {
		t.Run(isolation, func(t *testing.T) {
			forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
				r.Env["SHIM_ISOLATION"] = isolation
				test(t, r, agent)
			})
		})
	}
}

var full = rig.Args{"permission": "full"}

// ownSandbox leaves commands to each CLI's own sandbox, as on macOS.
var ownSandbox = rig.Env{"SHIM_COMMAND_SANDBOX": "cli"}

func lastRequest(t *testing.T, r *rig.Rig) *scripted.Request {
	t.Helper()
	requests := r.Model.Requests("")
	if len(requests) == 0 {
		t.Fatal("the model got no request")
	}
	return requests[len(requests)-1]
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// withWorkdir gives the rig a folder of the user's.
func withWorkdir(r *rig.Rig) string {
	r.Env["SHIM_WORKDIR"] = testenv.Dir(r.T)
	return r.Env["SHIM_WORKDIR"]
}
