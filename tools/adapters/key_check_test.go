package adapters_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// doctor returns what `agentshim doctor` says of a confined agent, which is what its worker would know. It is on one line.
func doctor(r *rig.Rig, env rig.Env) string {
	// It fails if no agent is ready, which its output shows.
	output, _ := r.Command(env.With(rig.Env{"SHIM_ISOLATION": "context"}), "doctor").CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " ")
}

func TestAnAgentWhoseKeyIsRejectedIsNotReady(t *testing.T) {
	variables := map[string]struct{ key, url string }{
		"claude": {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"},
		"codex":  {"OPENAI_API_KEY", "OPENAI_BASE_URL"},
		"gemini": {"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"},
	}
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.Env[config.AgentVariable(agent, "BIN")] = "git" // The CLI has no part in the check, and git gives its version sooner.
		key := variables[agent].key
		r.Model.SetKey("a-revoked-key", scripted.KeyRevoked)
		report := doctor(r, rig.Env{key: "a-revoked-key", "SHIM_CHART_VALUES": "workers." + agent})
		rig.Contains(t, report, "FAIL "+agent)
		rig.Contains(t, report, "set "+key+" to a key that works")
		rig.Contains(t, report, "workers."+agent+".existingSecret")

		url := variables[agent].url
		rig.Contains(t, doctor(r, rig.Env{url: "127.0.0.1:1/v1"}), url+": the model API's base URL is not like")

		r.Model.SetKey("a-restricted-key", scripted.KeyRestricted)
		rig.Contains(t, doctor(r, rig.Env{key: "a-restricted-key"}), "using "+key)
		rig.Equal(t, len(r.Model.Requests("")), 0)
	})
}
