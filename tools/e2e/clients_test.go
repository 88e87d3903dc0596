package e2e_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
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
				const directive = `[[call agentshim ask_%s {"background":false,"prompt":%s}]]`
				prompt := fmt.Sprintf(directive, asked, hidden("[[say pong-from-another]]"))
				runClient(t, r, client, dir, prompt).Want(t, 0, "pong-from-another")
			})
		}
	}
}

// runClient gives a prompt to a real CLI that is connected as `connect` says.
func runClient(t *testing.T, r *rig.Rig, client, dir, prompt string, more ...string) rig.Ran {
	config := r.Run(nil, "connect", client).Want(t, 0)
	rig.Lacks(t, config, "dummy-", rig.Token)
	args := append(configureClient(r, client, dir, config), more...)
	cmd := exec.CommandContext(t.Context(), filepath.Join(rig.CLIDir(t), client), args...)
	cmd.Dir = dir
	cmd.Stdin = strings.NewReader(prompt)
	cmd.Env = r.Env.With(rig.Env{
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
		"GEMINI_CLI_TRUST_WORKSPACE":               "true",
		"GEMINI_CLI_NO_RELAUNCH":                   "true",
	}).List()
	return rig.Run(t, cmd)
}

// hidden returns a JSON string in which only the second model sees the directives.
func hidden(text string) string {
	return strings.NewReplacer("[", `\u005b`, "]", `\u005d`, "-", `\u002d`).Replace(strconv.Quote(text))
}

// Claude Code shows a form to its user, for whom a hook stands in here. If nobody fills it in, its model gets the question.
func TestClaudeCodeRelaysAQuestionAndItsAnswer(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Only("codex").Local()
			dir := testenv.Dir(t)
			if transport == "http" {
				r.Env["SHIM_URL"] = r.Serve().URL
			}
			ask := fmt.Sprintf(`[[call agentshim send_message {"agent":"codex","interactive":true,"text":%s}]]`,
				hidden(rig.Question("Which-database?")))

			relayed := runClient(t, r, "claude", dir, ask).Want(t, 0, "Which-database?", "answer_job")
			ids := regexp.MustCompile(`"jobId":"(\w+)".*"input":\{"id":"(\w+)"`).FindStringSubmatch(relayed)
			answer := fmt.Sprintf(`[[call agentshim answer_job {"job_id":%q,"input_id":%q,"answer":%s}]]`,
				ids[1], ids[2], hidden("[[say from-the-model]]"))
			runClient(t, r, "claude", dir, answer).Want(t, 0, "from-the-model")

			const filledIn = `{"hookSpecificOutput":{"hookEventName":"Elicitation","action":"accept","content":{"answer":%s}}}`
			testenv.Write(t, filepath.Join(dir, "filled-in"), fmt.Sprintf(filledIn, hidden("[[say from-the-form]]")))
			const hook = `{"hooks":{"Elicitation":[{"hooks":[{"type":"command","command":"cat > form; cat filled-in"}]}]}}`
			runClient(t, r, "claude", dir, ask, "--settings", hook).Want(t, 0, "from-the-form")
			rig.Contains(t, rig.Shell(t, "cat", filepath.Join(dir, "form")), "Which-database?")
		})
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
