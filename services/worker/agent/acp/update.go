package acp

import (
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// The kinds of session update that matter here. Any other kind is ignored.
const (
	updateUserMessage  = "user_message_chunk"
	updateAgentMessage = "agent_message_chunk"
	updateAgentThought = "agent_thought_chunk"
	updateToolCall     = "tool_call"
	updateToolProgress = "tool_call_update"
)

// update is a session update whose payload is decoded on demand. The SDK's union, sdk.SessionUpdate,
// would drop a whole update for one field that is missing or of another type, and with it some of
// the answer or the news that a tool has run.
type update struct {
	Kind string   `json:"sessionUpdate"`
	Meta sdk.Meta `json:"_meta"`
	raw  json.RawMessage
	// cut reports that the update was too long, and that its strings were shortened.
	cut bool
}

// decodeUpdate returns an update of no kind if the message holds none.
func decodeUpdate(message *jsonrpc.Message) update {
	var params struct {
		Update json.RawMessage `json:"update"`
	}
	message.Decode(&params)
	decoded := update{raw: params.Update, cut: message.Cut}
	_ = json.Unmarshal(params.Update, &decoded)
	return decoded
}

// text returns the text of a message or thought chunk, or "" for other content.
func (u update) text() string {
	var chunk struct {
		Content sdk.ContentBlockText `json:"content"`
	}
	_ = json.Unmarshal(u.raw, &chunk)
	return chunk.Content.Text
}

// toolCall is what an update or a request for permission says of a call. Any field may be empty.
type toolCall struct {
	id     string
	title  string
	kind   sdk.ToolKind
	status sdk.ToolCallStatus
	// paths are the files that the call touches.
	paths []string
}

// decodeToolCall reads every mention of a call as an sdk.ToolCallUpdate, in which all fields are optional.
func decodeToolCall(raw json.RawMessage) toolCall {
	var wire sdk.ToolCallUpdate
	_ = json.Unmarshal(raw, &wire)
	// The SDK turns an unknown kind into "other", which callsMCPServer would accept. So the kind is read as it was sent.
	var sent struct {
		Kind string `json:"kind"`
	}
	_ = json.Unmarshal(raw, &sent)

	call := toolCall{id: string(wire.ToolCallId), kind: sdk.ToolKind(sent.Kind)}
	call.title, _ = wire.Title.Value()
	call.status, _ = wire.Status.Value()
	locations, _ := wire.Locations.Value()
	for _, location := range locations {
		call.paths = append(call.paths, location.Path)
	}
	return call
}
