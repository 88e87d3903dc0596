package scripted

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
)

// claudeResponse is a Reply in the terms of the Messages API.
type claudeResponse struct {
	Reply
	model       string
	stopReason  string
	inputTokens int
	// overloaded makes an error event arrive in the middle of the last text block.
	overloaded bool
}

func newClaudeResponse(request *Request, reply Reply) claudeResponse {
	r := claudeResponse{Reply: reply, model: request.Model, stopReason: "end_turn", inputTokens: InputTokens}
	// The directives that apply to one request apply to the first streamed one.
	isFirst := request.Attempt == 0 && !request.unstreamed
	stop, _ := reply.option("stop")
	reason, textBeforeStop, _ := strings.Cut(stop, " ")
	textBeforeError, overloads := reply.option("overload")
	switch {
	case overloads && isFirst:
		r.setText(textBeforeError)
		r.overloaded = true
	case textBeforeStop != "" && isFirst:
		r.setText(textBeforeStop)
		r.Calls = nil
		r.stopReason = reason
	case reason != "" && textBeforeStop == "":
		r.stopReason = reason
	case reply.Blocked:
		r.setText()
		r.stopReason = "refusal"
	case reply.Cut:
		r.stopReason = "max_tokens"
	case len(reply.Calls) > 0:
		r.stopReason = "tool_use"
	}
	if reply.hasOption("full") {
		r.inputTokens = fullContextTokens
	}
	return r
}

// usage leaves the cache's reads and writes out of input_tokens, as the API does.
func (r claudeResponse) usage(outputTokens int) object {
	return object{
		"input_tokens":                r.inputTokens - CachedTokens - cacheWriteTokens,
		"cache_read_input_tokens":     CachedTokens,
		"cache_creation_input_tokens": cacheWriteTokens,
		"output_tokens":               outputTokens,
	}
}

func (r claudeResponse) message(blocks []object, stopReason any, outputTokens int) object {
	return object{
		"id":            newID("msg_"),
		"type":          "message",
		"role":          "assistant",
		"model":         r.model,
		"content":       blocks,
		"stop_reason":   stopReason,
		"stop_sequence": nil,
		"usage":         r.usage(outputTokens),
	}
}

func (r claudeResponse) writeUnstreamed(w http.ResponseWriter) {
	blocks := []object{}
	if r.Thought != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": r.Thought, "signature": signThought(r.Thought)})
	}
	for _, part := range r.Parts {
		blocks = append(blocks, object{"type": "text", "text": part})
	}
	for _, call := range r.Calls {
		name, input := claudeTool(call)
		blocks = append(blocks, object{"type": "tool_use", "id": newID("toolu_"), "name": name, "input": input})
	}
	writeJSON(w, http.StatusOK, r.message(blocks, r.stopReason, OutputTokens+r.ThoughtTokens))
}

func (r claudeResponse) writeStream(out *stream) {
	// Like the real API, the first event reports all input tokens and one output token. The last events have the total.
	out.event(object{"type": "message_start", "message": r.message([]object{}, nil, 1)})
	out.event(object{"type": "ping"})
	blocks := claudeBlocks{out: out}
	if r.Thought != "" {
		blocks.start(object{"type": "thinking", "thinking": "", "signature": ""})
		out.event(blocks.delta("thinking_delta", "thinking", r.Thought))
		out.event(blocks.delta("signature_delta", "signature", signThought(r.Thought)))
		blocks.stop()
	}
	textDelta := func(text string) object { return blocks.delta("text_delta", "text", text) }
	for _, part := range r.splitParts() {
		blocks.start(object{"type": "text", "text": ""})
		// A dropped stream is ended normally and not aborted. After a connection reset, the CLI might discard
		// events that it has not yet read, including the usage.
		if !out.text(Reply{Text: part.Text, Stall: part.Stall}, textDelta) || part.Drop {
			return
		}
		if !r.overloaded {
			blocks.stop()
		}
	}
	if r.overloaded {
		out.event(claudeError("overloaded_error", "Overloaded"))
		return
	}
	// A reply without text can still stall or drop.
	if len(r.Parts) == 0 && !out.text(r.Reply, textDelta) {
		return
	}
	for _, call := range r.Calls {
		name, input := claudeTool(call)
		blocks.start(object{"type": "tool_use", "id": newID("toolu_"), "name": name, "input": object{}})
		out.event(blocks.delta("input_json_delta", "partial_json", ""))
		out.event(blocks.delta("input_json_delta", "partial_json", encode(input)))
		blocks.stop()
	}
	ending := object{"stop_reason": r.stopReason, "stop_sequence": nil}
	out.event(object{"type": "message_delta", "delta": ending, "usage": r.usage(OutputTokens + r.ThoughtTokens)})
	out.event(object{"type": "message_stop"})
}

// claudeBlocks numbers the content blocks of a stream.
type claudeBlocks struct {
	out   *stream
	index int
}

func (b *claudeBlocks) start(block object) {
	b.out.event(object{"type": "content_block_start", "index": b.index, "content_block": block})
}

func (b *claudeBlocks) delta(kind, field, value string) object {
	return object{"type": "content_block_delta", "index": b.index, "delta": object{"type": kind, field: value}}
}

func (b *claudeBlocks) stop() {
	b.out.event(object{"type": "content_block_stop", "index": b.index})
	b.index++
}

// signThought returns a thinking block's signature, by which historyError can tell that a block was altered.
func signThought(thought string) string {
	sum := sha256.Sum256([]byte(thought))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// claudeTool returns the Claude Code tool, and its input, that carries out a directive.
func claudeTool(d Directive) (name string, input any) {
	first, rest := d.cutFirstWord()
	switch d.Verb {
	case "write":
		return "Write", object{"file_path": first, "content": rest}
	case "read":
		return "Read", object{"file_path": first}
	case "call":
		tool, arguments, _ := strings.Cut(rest, " ")
		return "mcp__" + first + "__" + tool, json.RawMessage(arguments)
	case "tool":
		return first, json.RawMessage(rest)
	case "json":
		return "StructuredOutput", json.RawMessage(d.Rest)
	case "escalate":
		return "Bash", object{"command": d.Rest, "dangerouslyDisableSandbox": true}
	}
	return "Bash", object{"command": d.Rest}
}
