package claude

import (
	"encoding/json"
	"fmt"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonl"
)

// askAbout puts a refused "can_use_tool" request to the caller, unless it cannot be shown whole or no permission would allow it.
func askAbout(turn agent.Turn, m *message) (agent.Decision, error) {
	if m.cut || m.Request.Tool == "Skill" {
		return agent.Decision{}, nil
	}
	return turn.Ask(describeCall(m))
}

func describeCall(m *message) agent.Call {
	var whole struct {
		Request struct {
			Input json.RawMessage `json:"input"`
		} `json:"request"`
	}
	_ = json.Unmarshal(m.line, &whole) // It has been decoded once.
	var arguments jsonl.Record
	_ = json.Unmarshal(whole.Request.Input, &arguments)

	call := agent.Call{Tool: m.Request.Tool, Text: string(whole.Request.Input)}
	path := arguments.Text("file_path")
	switch call.Tool {
	case "Bash":
		call.Text = arguments.Text("command")
	case "Read":
		call.Text = fmt.Sprintf("Read %q", path)
		call.Reads = []string{path}
	case "Grep":
		call.Reads = []string{arguments.Text("path")}
	case "Write":
		call.Text = agent.DescribeEdit(fmt.Sprintf("Write all of %q:", path), "", arguments.Text("content"))
		call.Writes = []string{path}
	case "Edit":
		heading := fmt.Sprintf("Edit %q:", path)
		if jsonl.Field[bool](arguments, "replace_all") {
			heading = fmt.Sprintf("Edit %q, wherever this stands:", path)
		}
		call.Text = agent.DescribeEdit(heading, arguments.Text("old_string"), arguments.Text("new_string"))
		call.Writes = []string{path}
	case "NotebookEdit":
		call.Writes = []string{arguments.Text("notebook_path")}
	}
	return call
}
