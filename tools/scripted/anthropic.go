package scripted

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
)

// anthropic is the Messages API.
type anthropic struct{}

type outputConfig struct {
	Config struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
}

func (anthropic) parse(r *http.Request, body []byte) (*Request, error) {
	var in struct {
		outputConfig
		Model    string `json:"model"`
		Stream   bool   `json:"stream"`
		Messages []struct {
			outputConfig
			Role    string  `json:"role"`
			Content content `json:"content"`
		} `json:"messages"`
	}
	err := json.Unmarshal(body, &in)
	request := &Request{Vendor: "anthropic", Model: in.Model, Effort: in.Config.Effort, Key: bearer(r, "X-Api-Key"), whole: !in.Stream}
	for _, message := range in.Messages {
		request.Effort = cmp.Or(message.Config.Effort, request.Effort)
		for _, b := range message.Content {
			if message.Role == "user" && b.Type == "tool_result" {
				request.addResult(b.Content.text())
			} else if message.Role == "user" {
				request.addPrompt(b.Text)
			}
		}
	}
	return request, err
}

func (anthropic) reply(out *stream, request *Request, reply Reply) {
	usage := object{"input_tokens": InputTokens - CachedTokens, "cache_read_input_tokens": CachedTokens, "output_tokens": OutputTokens}
	message := object{"id": newID("msg_"), "type": "message", "role": "assistant", "model": request.Model, "content": []object{}, "usage": usage}
	if request.whole { // how the CLI checks a model's name
		message["content"], message["stop_reason"] = []object{{"type": "text", "text": reply.Text}}, "end_turn"
		writeJSON(out.w, http.StatusOK, message)
		return
	}
	out.event(object{"type": "message_start", "message": message})
	start := func(b object) { out.event(object{"type": "content_block_start", "index": 0, "content_block": b}) }
	delta := func(d object) object { return object{"type": "content_block_delta", "index": 0, "delta": d} }
	stopReason := "end_turn"
	switch {
	case reply.Tool != nil:
		name, input := claudeTool(*reply.Tool)
		start(object{"type": "tool_use", "id": newID("toolu_"), "name": name, "input": object{}})
		out.event(delta(object{"type": "input_json_delta", "partial_json": encode(input)}))
		stopReason = "tool_use"
	case reply.Blocked:
		start(object{"type": "text", "text": ""})
		stopReason = "refusal"
	default:
		start(object{"type": "text", "text": ""})
		if !out.text(reply, func(text string) object { return delta(object{"type": "text_delta", "text": text}) }) {
			return
		}
	}
	out.event(object{"type": "content_block_stop", "index": 0})
	out.event(object{"type": "message_delta", "delta": object{"stop_reason": stopReason}, "usage": usage})
	out.event(object{"type": "message_stop"})
}

func claudeTool(d Directive) (name string, input any) {
	switch first, rest := d.split(); d.Verb {
	case "write":
		return "Write", object{"file_path": first, "content": rest}
	case "read":
		return "Read", object{"file_path": first}
	case "call":
		tool, arguments, _ := strings.Cut(rest, " ")
		return "mcp__" + first + "__" + tool, json.RawMessage(arguments)
	case "json":
		return "StructuredOutput", json.RawMessage(d.Rest)
	case "escalate":
		return "Bash", object{"command": d.Rest, "dangerouslyDisableSandbox": true}
	}
	return "Bash", object{"command": d.Rest}
}

func (anthropic) failure(reply Reply) object {
	kind := map[int]string{401: "authentication_error", 429: "rate_limit_error"}[reply.Status]
	return object{"type": "error", "error": object{"type": cmp.Or(kind, "api_error"), "message": "scripted failure"}}
}
