package main

import (
	"maps"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// peerProgram returns the path of one of the other wrappers, which `make bench` installs from peers/package.json.
func peerProgram(t testenv.T, name string) string {
	return testenv.Need(t, testenv.Root(".cache", "peers", "node_modules", ".bin", name))
}

// peersOf returns the other wrappers that can run a CLI.
func peersOf(cli bareCLI) []*contender {
	t := cli.t
	env := peerEnv(cli)
	switch cli.agent {
	case "claude":
		wrapper := mcpWrapper{program: "claude-code-mcp", tool: "claude_code", args: rig.Args{"workFolder": testenv.Dir(t)}}
		return []*contender{wrapper.start(t, env), sandboxAgentContender(t, cli.agent, env)}
	case "codex":
		wrapper := mcpWrapper{program: "codex-mcp-server", tool: "codex", args: rig.Args{}, hasSessions: true}
		// sandbox-agent's adapter contains an older Codex, which refuses the setting agents.enabled.
		codexHome := testenv.Dir(t)
		testenv.Write(t, filepath.Join(codexHome, "config.toml"), cli.codexSettings())
		return []*contender{wrapper.start(t, env), sandboxAgentContender(t, cli.agent, env.With(rig.Env{"CODEX_HOME": codexHome}))}
	}
	wrapper := mcpWrapper{program: "gemini-mcp", tool: "ask-gemini", args: rig.Args{"model": geminiModel}}
	return []*contender{wrapper.start(t, env)}
}

// peerEnv gives the peers the bare CLI's quick settings, and puts its native binary first on their PATH.
func peerEnv(cli bareCLI) rig.Env {
	path := []string{filepath.Dir(cli.program), filepath.Dir(peerProgram(cli.t, "sandbox-agent")), cli.env["PATH"]}
	return cli.env.With(rig.Env{
		"PATH":                             strings.Join(path, ":"),
		"CLAUDE_CLI_NAME":                  cli.program,
		"CLAUDE_CODE_EXECUTABLE":           cli.program,
		"IS_SANDBOX":                       "1",
		"GEMINI_MCP_BACKEND":               "gemini",
		"SANDBOX_AGENT_REQUIRE_PREINSTALL": "1",
	})
}

// mcpWrapper is an MCP server that starts a CLI for each call.
type mcpWrapper struct {
	program string
	tool    string
	// args are the tool's arguments besides the prompt.
	args rig.Args
	// hasSessions is set if the tool can continue a conversation by its sessionId.
	hasSessions bool
}

func (w mcpWrapper) start(t testenv.T, env rig.Env) *contender {
	cmd := exec.Command(peerProgram(t, w.program))
	cmd.Env = env.List()
	cmd.Dir = testenv.Dir(t)
	client := rig.Connect(t, &mcp.CommandTransport{Command: cmd}, nil)
	begin := func() conversation {
		args := maps.Clone(w.args)
		if w.hasSessions {
			args["sessionId"] = uuid.NewString()
		}
		say := func(prompt string) string {
			args["prompt"] = prompt
			return client.Call(w.tool, args).Text
		}
		return conversation{say: say, end: func() {}}
	}
	return &contender{name: w.program, begin: begin, firstTurnOnly: !w.hasSessions}
}
