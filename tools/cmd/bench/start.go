package main

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// stdioServer is an MCP server on stdio, with the times that it has taken to start.
type stdioServer struct {
	name    string
	command []string
	took    samples
}

// benchStart times MCP servers on stdio, from their start until they answer initialize.
func benchStart(t testenv.T, o options) {
	r := rig.New(t).Local()
	r.Env["CLAUDE_CLI_NAME"] = filepath.Join(rig.CLIDir(t), "claude")
	peers := []*stdioServer{
		{name: "claude-code-mcp", command: []string{peerProgram(t, "claude-code-mcp")}},
		{name: "codex-mcp-server", command: []string{peerProgram(t, "codex-mcp-server")}},
		{name: "gemini-mcp-tool", command: []string{peerProgram(t, "gemini-mcp")}},
	}
	// Each round stops the engine. The first server then starts it, and the second finds it running.
	servers := slices.Concat([]*stdioServer{
		{name: "agentshim stdio, starting the engine", command: []string{rig.Binary(t), "stdio"}},
		{name: "agentshim stdio, engine running", command: []string{rig.Binary(t), "stdio"}},
	}, peers)
	for range 2 * o.rounds {
		r.Run(nil, "engine", "stop").Want(t, 0)
		for _, server := range servers {
			server.measureStart(r)
		}
	}

	quickestPeer := slices.MinFunc(peers, func(a, b *stdioServer) int { return cmp.Compare(a.took.median(), b.took.median()) })
	results := newTable("start to the answer to initialize", "time", "of the quickest wrapper")
	for _, server := range servers {
		percent := 100 * server.took.median() / quickestPeer.took.median()
		results.addRow(server.name, server.took, rounded(percent, 0)+"%")
	}
	results.print(t)
}

func (s *stdioServer) measureStart(r *rig.Rig) {
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Env = r.Env.List()
	cmd.Dir = r.Home
	params := object{"protocolVersion": "2025-06-18", "capabilities": object{}, "clientInfo": object{"name": "bench", "version": "1"}}
	s.took.measure(func() { startStdio(r.T, cmd).call("initialize", params) })
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
