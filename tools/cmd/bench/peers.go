package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func peerProgram(t testenv.T, name string) string {
	return testenv.Need(t, testenv.Root(".cache", "peers", "node_modules", ".bin", name))
}

// peers get the bare CLI's quick settings, and its native binary first on their PATH.
func (b bare) peers() []*contender {
	env := b.env.With(rig.Env{
		"PATH":            strings.Join([]string{filepath.Dir(b.program), filepath.Dir(peerProgram(b.t, "sandbox-agent")), b.env["PATH"]}, ":"),
		"CLAUDE_CLI_NAME": b.program, "CLAUDE_CODE_EXECUTABLE": b.program, "IS_SANDBOX": "1", "GEMINI_MCP_BACKEND": "gemini", "SANDBOX_AGENT_REQUIRE_PREINSTALL": "1",
	})
	switch b.agent {
	case "claude":
		return []*contender{b.wrapper(env, "claude-code-mcp", "claude_code", rig.Args{"workFolder": testenv.Dir(b.t)}), b.sandboxAgent(env)}
	case "codex":
		older := testenv.Dir(b.t) // the Codex inside sandbox-agent's adapter refuses one of the settings
		testenv.Write(b.t, filepath.Join(older, "config.toml"), b.codexSettings())
		return []*contender{b.wrapper(env, "codex-mcp-server", "codex", rig.Args{}), b.sandboxAgent(env.With(rig.Env{"CODEX_HOME": older}))}
	}
	return []*contender{b.wrapper(env, "gemini-mcp", "ask-gemini", rig.Args{"model": geminiModel})}
}

// wrapper is an MCP server that starts the CLI for each call. Only Codex's holds conversations.
func (b bare) wrapper(env rig.Env, program, tool string, args rig.Args) *contender {
	cmd := exec.Command(peerProgram(b.t, program))
	cmd.Env = env.List()
	cmd.Dir = testenv.Dir(b.t)
	client := rig.Connect(b.t, &mcp.CommandTransport{Command: cmd}, nil)
	return &contender{name: program, firstOnly: b.agent != "codex", begin: func() conversation {
		if b.agent == "codex" {
			args["sessionId"] = uuid.NewString()
		}
		return conversation{end: func() {}, say: func(prompt string) string {
			args["prompt"] = prompt
			return client.Call(tool, args).Text
		}}
	}}
}

// sandboxAgent keeps an ACP adapter for each conversation, which it starts with the first prompt.
func (b bare) sandboxAgent(env rig.Env) *contender {
	native, _ := filepath.Glob(testenv.Root(".cache", "peers", "node_modules", "@sandbox-agent", "cli-*", "bin", "sandbox-agent"))
	return &contender{name: "sandbox-agent", begin: func() conversation {
		address := testenv.FreeAddress()
		host, port, _ := net.SplitHostPort(address)
		server := testenv.Start(b.t, testenv.Server{Address: address, Path: native[0], Env: env.List(), Args: []string{"server", "--no-telemetry", "--no-token", "--host", host, "--port", port}})
		url := "http://" + address + "/v1/acp/" + uuid.NewString()
		dir := testenv.Dir(b.t)
		send := func(method, url string, message object) io.ReadCloser {
			body, _ := json.Marshal(message) // plain data
			request, _ := http.NewRequest(method, url, bytes.NewReader(body))
			request.Header.Set("Content-Type", "application/json")
			response, err := (&http.Client{Timeout: time.Minute}).Do(request) //nolint:bodyclose // its callers do
			testenv.Must(b.t, err)
			return response.Body
		}
		call := func(url, method string, params object) (sessionID string) {
			var response struct{ Result struct{ SessionID string } }
			body := send(http.MethodPost, url, object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
			defer body.Close()
			testenv.Must(b.t, json.NewDecoder(body).Decode(&response))
			return response.Result.SessionID
		}
		var id string
		var stream io.ReadCloser
		var events *bufio.Scanner
		return conversation{
			end: func() {
				killTree(&process.Process{Pid: int32(server.PID())})
				_ = stream.Close()
			}, // its DELETE never answers
			say: func(prompt string) (text string) {
				if id == "" {
					call(url+"?agent="+b.agent, "initialize", object{"protocolVersion": 1, "clientCapabilities": object{}})
					id = call(url, "session/new", object{"cwd": dir, "mcpServers": []object{}})
					stream = send(http.MethodGet, url, nil)
					events = bufio.NewScanner(stream)
					events.Buffer(nil, 64<<20)
				}
				call(url, "session/prompt", object{"sessionId": id, "prompt": []object{{"type": "text", "text": prompt}}})
				for !strings.HasSuffix(text, ".") && events.Scan() { // the stream does not mark a turn's end
					var l line
					_ = json.Unmarshal(bytes.TrimPrefix(events.Bytes(), []byte("data:")), &l) // other lines hold no text
					text += l.Params.Update.Content.Text
				}
				return text
			},
		}
	}}
}

func killTree(root *process.Process) {
	children, _ := root.Children() // it may have none
	_ = root.Kill()
	for _, child := range children {
		killTree(child)
	}
}
