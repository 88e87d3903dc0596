package acp

import (
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// describeCall shows only edits with their diffs, and other calls with their arguments, since a title may be shortened.
// It shows no command: one that is refused here would be refused by its shell too.
func describeCall(call toolCall, request *jsonrpc.Message) agent.Call {
	var params struct {
		Call struct {
			Input   json.RawMessage `json:"rawInput"`
			Content []struct {
				Type    string `json:"type"`
				Path    string `json:"path"`
				OldText string `json:"oldText"`
				NewText string `json:"newText"`
			} `json:"content"`
		} `json:"toolCall"`
	}
	request.Decode(&params)
	shown := agent.Call{Tool: call.Kind}
	if request.Cut || call.is(sdk.ToolKindExecute) {
		return shown
	}
	if !call.is(sdk.ToolKindEdit) {
		shown.Text = string(params.Call.Input)
		return shown
	}
	var files []string
	for _, content := range params.Call.Content {
		if content.Type == "diff" {
			files = append(files, agent.DescribeEdit(fmt.Sprintf("Edit %q:", content.Path), content.OldText, content.NewText))
			shown.Writes = append(shown.Writes, content.Path)
		}
	}
	for _, location := range call.locations() {
		shown.Writes = append(shown.Writes, location.Path)
	}
	shown.Text = strings.Join(files, "\n\n")
	return shown
}
