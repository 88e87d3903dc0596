package acp

import (
	"encoding/json"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// The types of session update that matter here. Any other type is ignored.
const (
	updateUserMessage  = "user_message_chunk"
	updateAgentMessage = "agent_message_chunk"
	updateAgentThought = "agent_thought_chunk"
	updateToolCall     = "tool_call"
	updateToolProgress = "tool_call_update"
)

// update holds the fields of a session update that we read. The SDK's union, sdk.SessionUpdate, would
// drop a whole update for one field that is missing or of another type, and with it some of the answer
// or the news that a tool has run.
type update struct {
	Type    string          `json:"sessionUpdate"`
	Meta    sdk.Meta        `json:"_meta"`
	Content json.RawMessage `json:"content"`
	toolCall
	// cut reports that the update was too long, and that its strings were shortened.
	cut bool
}

// decodeUpdate returns an update of no type if the message holds none.
func decodeUpdate(message *jsonrpc.Message) update {
	var params struct {
		Update update `json:"update"`
	}
	message.Decode(&params)
	params.Update.cut = message.Cut
	return params.Update
}

// text returns the text of a message or thought chunk, or "" for other content.
func (u update) text() string {
	var block sdk.ContentBlockText
	_ = json.Unmarshal(u.Content, &block)
	return block.Text
}

// toolOutput returns the texts in a tool call's content.
func (u update) toolOutput() string {
	var blocks []struct{ Content struct{ Text string } }
	_ = json.Unmarshal(u.Content, &blocks) // Content of another shape is no output.
	var output strings.Builder
	for _, block := range blocks {
		output.WriteString(block.Content.Text)
	}
	return output.String()
}

// toolCall holds the fields of an sdk.ToolCallUpdate that we read. Any of them may be empty. The SDK's
// type would also decode and validate the tool's whole output, which takes many times as long.
type toolCall struct {
	ID     string             `json:"toolCallId"`
	Title  string             `json:"title"`
	Status sdk.ToolCallStatus `json:"status"`
	// Kind is no sdk.ToolKind, which decodes an unknown kind as "other". callsMCPServer would accept that.
	Kind      string          `json:"kind"`
	Locations json.RawMessage `json:"locations"`
}

// is reports whether the call is of one of those kinds.
func (c toolCall) is(kinds ...sdk.ToolKind) bool { return slices.Contains(kinds, sdk.ToolKind(c.Kind)) }

// locations returns the files that the call touches, or none if any of them is malformed.
func (c toolCall) locations() []sdk.ToolCallLocation {
	var locations []sdk.ToolCallLocation
	if json.Unmarshal(c.Locations, &locations) != nil {
		return nil
	}
	return locations
}
