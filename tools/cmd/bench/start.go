package main

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchStart times a stdio server from its start to its answer to initialize.
func benchStart(t testenv.T, o options) {
	r := rig.New(t).Local()
	r.Env["CLAUDE_CLI_NAME"] = filepath.Join(rig.CLIDir(t), "claude")
	ours := []string{rig.Binary(t), "stdio"}
	servers := []struct {
		name    string
		command []string
		took    samples
	}{
		{name: "agentshim stdio, starting the engine", command: ours}, {name: "agentshim stdio, engine running", command: ours},
		{name: "claude-code-mcp", command: []string{peerProgram(t, "claude-code-mcp")}},
		{name: "codex-mcp-server", command: []string{peerProgram(t, "codex-mcp-server")}},
		{name: "gemini-mcp-tool", command: []string{peerProgram(t, "gemini-mcp")}},
	}
	for range 2 * o.rounds {
		r.Run(nil, "engine", "stop").Want(t, 0)
		for i := range servers {
			cmd := exec.Command(servers[i].command[0], servers[i].command[1:]...)
			cmd.Env = r.Env.List()
			cmd.Dir = r.Home
			var p *running
			servers[i].took.time(func() {
				p = launch(t, cmd)
				p.call("initialize", object{"protocolVersion": "2025-06-18", "capabilities": object{}, "clientInfo": object{"name": "bench", "version": "1"}})
			})
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	}
	quickest := min(servers[2].took.median(), servers[3].took.median(), servers[4].took.median())
	rows := []string{"start to the answer to initialize\ttime\tof the quickest wrapper"}
	for _, s := range servers {
		rows = append(rows, fmt.Sprintf("%s\t%v\t%.0f%%", s.name, s.took, 100*s.took.median()/quickest))
	}
	report(t, rows...)
}
