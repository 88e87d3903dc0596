package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// openAI is the Responses API. Tools are called through Codex's JavaScript tool, which is how
// its current models call them.
type openAI struct{}

type reasoning struct {
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
}

func (openAI) parse(r *http.Request, body []byte) (*Request, error) {
	var in struct {
		reasoning
		Model string `json:"model"`
		Input []struct {
			reasoning
			Type    string  `json:"type"`
			Role    string  `json:"role"`
			Content content `json:"content"`
			Output  content `json:"output"`
		} `json:"input"`
	}
	err := json.Unmarshal(body, &in)
	request := &Request{Vendor: "openai", Model: in.Model, Effort: in.Reasoning.Effort, Key: bearer(r, "")}
	for _, item := range in.Input {
		request.Effort = cmp.Or(item.Reasoning.Effort, request.Effort)
		if strings.HasSuffix(item.Type, "_call_output") {
			request.addResult(item.Output.text())
		} else if item.Role == "user" {
			request.addPrompt(item.Content.text())
		}
	}
	return request, err
}

func (openAI) reply(out *stream, _ *Request, reply Reply) {
	response := object{"id": newID("resp_"), "usage": object{
		"input_tokens": InputTokens, "input_tokens_details": object{"cached_tokens": CachedTokens},
		"output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
	}}
	out.event(object{"type": "response.created", "response": object{"id": response["id"]}})
	item := object{"type": "message", "role": "assistant", "id": newID("msg_"), "content": []object{}}
	switch {
	case reply.Tool != nil:
		item = object{"type": "custom_tool_call", "call_id": newID("call_"), "name": "exec", "input": codexScript(*reply.Tool)}
	case reply.Blocked:
		response["error"] = object{"code": "invalid_prompt", "message": "scripted safety block"}
		out.event(object{"type": "response.failed", "response": response})
		return
	default:
		out.event(object{"type": "response.output_item.added", "item": item})
		if !out.text(reply, func(text string) object { return object{"type": "response.output_text.delta", "delta": text} }) {
			return
		}
		item["content"] = []object{{"type": "output_text", "text": reply.Text}}
	}
	out.event(object{"type": "response.output_item.done", "item": item})
	out.event(object{"type": "response.completed", "response": response})
}

func codexScript(d Directive) string {
	command := object{"cmd": d.Rest, "yield_time_ms": 30000}
	switch first, rest := d.split(); d.Verb {
	case "write":
		return fmt.Sprintf("text(await tools.apply_patch(%s))", encode("*** Begin Patch\n*** Add File: "+first+"\n+"+rest+"\n*** End Patch"))
	case "call":
		tool, arguments, _ := strings.Cut(rest, " ")
		return fmt.Sprintf("text(await tools.mcp__%s__%s(%s))", first, tool, arguments)
	case "read":
		command["cmd"] = "cat " + first // Codex has no other way to read
	case "escalate":
		command["sandbox_permissions"], command["justification"] = "require_escalated", "scripted"
	}
	return fmt.Sprintf("text((await tools.exec_command(%s)).output)", encode(command))
}

func (openAI) failure(Reply) object { return object{"error": object{"message": "scripted failure"}} }
