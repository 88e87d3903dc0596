package e2e_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEachRealCLIAsAClientGetsAnotherAgentsAnswer(t *testing.T) {
	t.Parallel()
	for client, asked := range map[string]string{"claude": "codex", "codex": "claude", "gemini": "codex"} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(client+"/"+transport, func(t *testing.T) {
				t.Parallel()
				r := rig.New(t).Only(asked).Local()
				dir := testenv.Dir(t)
				if transport == "http" {
					r.Env["SHIM_URL"] = r.Serve().URL
				}
				config := r.Run(nil, "connect", client).Want(t, 0)
				rig.Lacks(t, config, "dummy-", rig.Token)
				// The brackets are escaped, so that only the second model sees this directive.
				const directive = `[[call agentshim ask_%s {"background":false,` +
					`"prompt":"\u005b\u005bsay pong\u002dfrom-another\u005d\u005d"}]]`
				prompt := fmt.Sprintf(directive, asked)
				cmd := exec.CommandContext(t.Context(), filepath.Join(rig.CLIDir(t), client), configureClient(r, client, dir, config)...)
				cmd.Dir = dir
				cmd.Stdin = strings.NewReader(prompt)
				cmd.Env = r.Env.With(rig.Env{
					"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
					"GEMINI_CLI_TRUST_WORKSPACE":               "true",
					"GEMINI_CLI_NO_RELAUNCH":                   "true",
				}).List()
				rig.Run(t, cmd).Want(t, 0, "pong-from-another")
			})
		}
	}
}

// configureClient saves the config where `connect` says, and returns the arguments that allow the tool.
func configureClient(r *rig.Rig, client, dir, config string) []string {
	switch client {
	case "claude":
		testenv.Write(r.T, filepath.Join(dir, ".mcp.json"), config)
		return []string{"-p", "--allowedTools", "mcp__agentshim"}
	case "codex":
		testenv.Write(r.T, filepath.Join(r.Home, ".codex/config.toml"), config)
		return []string{
			"exec", "--skip-git-repo-check",
			"-c", `mcp_servers.agentshim.default_tools_approval_mode="approve"`,
			"-c", "mcp_servers.agentshim.required=true",
			"-c", "features={plugins=false,apps=false}",
			"-c", "analytics.enabled=false",
			"-c", `model_provider="scripted"`,
			"-c", fmt.Sprintf(`model_providers.scripted={name="scripted",env_key="OPENAI_API_KEY",base_url=%q}`, r.Env["OPENAI_BASE_URL"]),
			"-",
		}
	}
	const signIn = `{"security":{"auth":{"selectedType":"gemini-api-key"}},"privacy":{"usageStatisticsEnabled":false},`
	testenv.Write(r.T, filepath.Join(r.Home, ".gemini/settings.json"), signIn+config[1:])
	return []string{"--yolo", "-m", "gemini-2.5-pro"}
}

func TestConnectSuitsEachClientsLimits(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for client, wants := range map[string][2]string{
		"claude-desktop": {`"--wait-s"`, `"SHIM_URL"`},
		"cursor":         {`"45"`, "Bearer ${env:SHIM_TOKEN}"},
		"vscode":         {`"servers"`, `"type": "http"`},
		"opencode":       {`"type": "local"`, "wait_s=45"},
		"hermes":         {"timeout: 3600", "Bearer ${SHIM_TOKEN}"},
	} {
		for i, url := range []string{"", "https://agents.example.com"} {
			config := r.Run(rig.Env{"SHIM_URL": url}, "connect", client).Want(t, 0, wants[i])
			testenv.Must(t, yaml.Unmarshal([]byte(config), new(map[string]any)))
			rig.Lacks(t, config, "dummy-", rig.Token)
		}
	}
	r.Run(nil, "connect", "emacs").Want(t, 2, "use one of claude-code")
}
