package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// sandboxAgentContender times sandbox-agent, a peer that serves ACP over HTTP. It keeps one ACP adapter
// for each conversation, and starts that at the first prompt.
func sandboxAgentContender(t testenv.T, agent string, env rig.Env) *contender {
	program := findFile(t, testenv.Root(".cache", "peers", "node_modules", "@sandbox-agent", "cli-*", "bin", "sandbox-agent"))
	begin := func() conversation {
		address := testenv.FreeAddress()
		host, port, err := net.SplitHostPort(address)
		testenv.Must(t, err)
		server := testenv.Start(t, testenv.Server{
			Address: address,
			Path:    program,
			Args:    []string{"server", "--no-telemetry", "--no-token", "--host", host, "--port", port},
			Env:     env.List(),
		})
		session := &sandboxAgentSession{
			t:      t,
			agent:  agent,
			server: server,
			url:    "http://" + address + "/v1/acp/" + uuid.NewString(),
			dir:    testenv.Dir(t),
		}
		return conversation{say: session.say, end: session.end}
	}
	return &contender{name: "sandbox-agent", begin: begin}
}

// sandboxAgentSession is one conversation, on a sandbox-agent server of its own.
type sandboxAgentSession struct {
	t      testenv.T
	agent  string
	server *testenv.Server
	url    string
	dir    string

	// open sets these.
	id     string
	stream io.ReadCloser
	events *bufio.Scanner
}

func (s *sandboxAgentSession) say(prompt string) string {
	if s.id == "" {
		s.open()
	}
	s.call(s.url, "session/prompt", object{"sessionId": s.id, "prompt": textBlocks(prompt)})
	// The stream does not mark the end of a turn, but every answer to takeTurn's prompt ends in a full stop.
	var answer string
	for !strings.HasSuffix(answer, ".") && s.events.Scan() {
		var line outputLine
		_ = json.Unmarshal(bytes.TrimPrefix(s.events.Bytes(), []byte("data:")), &line) // Other lines hold no text.
		answer += line.Params.Update.Content.Text
	}
	return answer
}

func (s *sandboxAgentSession) open() {
	s.call(s.url+"?agent="+s.agent, "initialize", object{"protocolVersion": 1, "clientCapabilities": object{}})
	s.id = s.call(s.url, "session/new", object{"cwd": s.dir, "mcpServers": []object{}})
	s.stream = s.request(http.MethodGet, s.url, nil)
	s.events = newLineScanner(s.stream)
}

// end kills the server, because its DELETE endpoint never answers.
func (s *sandboxAgentSession) end() {
	killTree(&process.Process{Pid: int32(s.server.PID())})
	_ = s.stream.Close()
}

// call makes a JSON-RPC request, and returns the session id in its result, if there is one.
func (s *sandboxAgentSession) call(url, method string, params object) string {
	body := s.request(http.MethodPost, url, rpcRequest(method, params))
	defer body.Close()
	var response struct{ Result struct{ SessionID string } }
	testenv.Must(s.t, json.NewDecoder(body).Decode(&response))
	return response.Result.SessionID
}

// request returns the response's body, which the caller must close.
func (s *sandboxAgentSession) request(method, url string, message object) io.ReadCloser {
	client := &http.Client{Timeout: time.Minute}
	response, err := client.Do(newJSONRequest(s.t, method, url, message))
	testenv.Must(s.t, err)
	return response.Body
}

func killTree(root *process.Process) {
	children, _ := root.Children() // A process without children gives an error.
	_ = root.Kill()
	for _, child := range children {
		killTree(child)
	}
}
