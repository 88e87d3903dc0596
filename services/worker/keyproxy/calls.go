package keyproxy

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

const (
	// maxInputBytes is how much is kept of a call's arguments.
	maxInputBytes = 8 << 10
	// maxOpenCalls bounds the calls that one response may have begun and not completed.
	maxOpenCalls = 256
)

// ToolCall is a call that the model has made.
type ToolCall struct {
	// ID is empty for Google's API, whose calls need not have one.
	ID   string
	Tool string
	// Input is the start of the arguments, as the model wrote them.
	Input string
}

// callReader finds the tool calls in one response, in any vendor's format. It returns each with the event that lets a CLI run it.
type callReader struct {
	// open has the calls whose arguments are still streaming, by their place in the response.
	open map[int]*ToolCall
	// ended says that the response's last event has come.
	ended bool
}

// callWords are in every event that has to do with a call. Inside a text, their quotes would be escaped.
var callWords = []string{
	`"tool_use"`, `"input_json_delta"`, `"content_block_stop"`, `"response.output_item.done"`, `"tool_calls"`, `"functionCall"`,
}

// endWords are in the event that ends a whole response.
var endWords = []string{`"message_stop"`, `"response.completed"`, `"finishReason"`}

// callEvent has the places where a call may stand in an event or in a whole body.
type callEvent struct {
	Type  string `json:"type"`
	Index int    `json:"index"`
	// These three are Anthropic's. Content is that of a body which is not streamed.
	Block   anthropicBlock   `json:"content_block"`
	Content []anthropicBlock `json:"content"`
	Delta   struct {
		JSON string `json:"partial_json"`
	} `json:"delta"`
	Item    responsesItem `json:"item"`
	Choices []struct {
		Delta struct {
			Calls []chatCall `json:"tool_calls"`
		} `json:"delta"`
	} `json:"choices"`
	Candidates []struct {
		Content struct{ Parts []googlePart }
	} `json:"candidates"`
}

type anthropicBlock struct {
	Type  string          `json:"type"`
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`
}

// responsesItem is an item of OpenAI's Responses API. Those that the CLI has to answer have a CallID.
type responsesItem struct {
	Type      string `json:"type"`
	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
	Input     string `json:"input"`
}

type chatCall struct {
	Index    int    `json:"index"`
	ID       string `json:"id"`
	Function struct{ Name, Arguments string }
}

type googlePart struct {
	FunctionCall *struct {
		Name string
		Args json.RawMessage
	}
}

// take returns the calls that an event or a whole body completes.
func (r *callReader) take(data string) []ToolCall {
	contains := func(word string) bool { return strings.Contains(data, word) }
	r.ended = r.ended || slices.ContainsFunc(endWords, contains) || data == "[DONE]"
	if !slices.ContainsFunc(callWords, contains) {
		return nil
	}
	var event callEvent
	_ = json.Unmarshal([]byte(data), &event) // A field of an unexpected type is left empty.

	calls := r.takeAnthropic(event)
	if item := event.Item; event.Type == "response.output_item.done" && item.CallID != "" {
		calls = append(calls, ToolCall{ID: item.CallID, Tool: cmp.Or(item.Name, item.Type), Input: cut(item.Arguments + item.Input)})
	}
	for _, choice := range event.Choices {
		calls = append(calls, r.takeChat(choice.Delta.Calls)...)
	}
	for _, candidate := range event.Candidates {
		for _, part := range candidate.Content.Parts {
			if call := part.FunctionCall; call != nil {
				calls = append(calls, ToolCall{Tool: call.Name, Input: cut(string(call.Args))})
			}
		}
	}
	return calls
}

func (r *callReader) takeAnthropic(event callEvent) []ToolCall {
	var calls []ToolCall
	for _, block := range event.Content {
		if block.Type == "tool_use" {
			calls = append(calls, ToolCall{ID: block.ID, Tool: block.Name, Input: cut(string(block.Input))})
		}
	}
	open := r.open[event.Index]
	switch {
	case event.Block.Type == "tool_use":
		r.begin(event.Index, event.Block.ID, event.Block.Name)
	case open != nil && event.Type == "content_block_delta":
		open.Input = cut(open.Input + event.Delta.JSON)
	case open != nil && event.Type == "content_block_stop":
		calls = append(calls, *open)
		delete(r.open, event.Index)
	}
	return calls
}

// takeChat reads Chat Completions, where no event ends a call. Clients run one as soon as its arguments are whole.
func (r *callReader) takeChat(pieces []chatCall) []ToolCall {
	var calls []ToolCall
	for _, piece := range pieces {
		if piece.ID != "" {
			r.begin(piece.Index, piece.ID, piece.Function.Name)
		}
		open := r.open[piece.Index]
		if open == nil {
			continue
		}
		open.Input = cut(open.Input + piece.Function.Arguments)
		if len(open.Input) == maxInputBytes || json.Valid([]byte(open.Input)) {
			calls = append(calls, *open)
			delete(r.open, piece.Index)
		}
	}
	return calls
}

func (r *callReader) begin(index int, id, tool string) {
	if r.open == nil {
		r.open = map[int]*ToolCall{}
	}
	if len(r.open) < maxOpenCalls {
		r.open[index] = &ToolCall{ID: id, Tool: tool}
	}
}

func cut(input string) string { return input[:min(len(input), maxInputBytes)] }
