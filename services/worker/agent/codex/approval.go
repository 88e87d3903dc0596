package codex

import (
	"context"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// decide answers a request for approval as the caller does. It declines a call that cannot be shown whole.
func (a *attempt) decide(ctx context.Context, request *jsonrpc.Message, params *messageParams, call agent.Call) error {
	if call.Text != "" && !request.Cut {
		decision, err := a.request.Ask(call)
		if err != nil {
			return err
		}
		if decision.Allowed {
			return a.thread.conn.Reply(ctx, request, map[string]any{"decision": "accept"})
		}
	}
	a.progress.onDenial(call.Tool, params)
	return a.thread.conn.Reply(ctx, request, map[string]any{"decision": "decline"})
}

// describeCommand is for a command that the CLI would run outside any sandbox.
func describeCommand(request *messageParams, dir string) agent.Call {
	call := agent.Call{Tool: "shell"}
	switch {
	case request.Command == "" || request.Network != nil:
	case request.Dir == dir || request.Dir == "":
		call.Text = request.Command
	default:
		call.Text = "cd " + shellescape.Quote(request.Dir) + " && " + request.Command
	}
	return call
}

func describePatch(changes []fileChange) agent.Call {
	call := agent.Call{Tool: "apply_patch"}
	var files []string
	for _, change := range changes {
		call.Writes = append(call.Writes, change.Path)
		if change.Kind.MovesTo != "" {
			call.Writes = append(call.Writes, change.Kind.MovesTo)
		}
		files = append(files, describeChange(change))
	}
	call.Text = strings.Join(files, "\n\n")
	return call
}

func describeChange(change fileChange) string {
	switch {
	case change.Kind.Type == "add":
		return agent.DescribeEdit(fmt.Sprintf("Write all of %q:", change.Path), "", change.Diff)
	case change.Kind.Type == "delete":
		return fmt.Sprintf("Delete %q", change.Path)
	case change.Kind.MovesTo != "":
		return fmt.Sprintf("Edit %q, and move it to %q:\n%s", change.Path, change.Kind.MovesTo, change.Diff)
	}
	return fmt.Sprintf("Edit %q:\n%s", change.Path, strings.TrimSuffix(change.Diff, "\n"))
}
