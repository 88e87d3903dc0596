package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
)

// chat is the Chat Completions API, for opencode and Qwen Code.
type chat struct{}

func (chat) parse(r *http.Request, body []byte) (*Request, error) {
	var in struct {
		Model    string
		Stream   bool
		Messages []struct {
			Role    string
			Content content
		}
	}
	err := json.Unmarshal(body, &in)
	request := &Request{Vendor: "chat", Model: in.Model, Key: bearer(r, ""), whole: !in.Stream}
	for _, message := range in.Messages {
		switch message.Role {
		case "tool":
			request.addResult(message.Content.text())
		case "user":
			for _, b := range message.Content {
				request.addPrompt(b.Text)
			}
		}
	}
	return request, err
}

var chatShellTool = regexp.MustCompile(`"name":"(bash|run_shell_command)"`)

func (chat) reply(out *stream, request *Request, reply Reply) {
	output := OutputTokens + reply.ThoughtTokens
	usage := object{
		"prompt_tokens": InputTokens, "completion_tokens": output, "total_tokens": InputTokens + output,
		"prompt_tokens_details":     object{"cached_tokens": CachedTokens},
		"completion_tokens_details": object{"reasoning_tokens": reply.ThoughtTokens},
	}
	choice := func(name string, message object, finishReason any) object {
		return object{"id": "chat", "model": request.Model, "choices": []object{{"index": 0, name: message, "finish_reason": finishReason}}}
	}
	delta := func(field string, value any) object {
		return choice("delta", object{"role": "assistant", field: value}, nil)
	}
	if request.whole {
		response := choice("message", object{"role": "assistant", "content": reply.Text}, "stop")
		response["usage"] = usage
		writeJSON(out.w, http.StatusOK, response)
		return
	}
	if reply.Thought != "" {
		out.event(delta("reasoning_content", reply.Thought))
	}
	if !reply.Blocked && !out.text(reply, func(text string) object { return delta("content", text) }) {
		return
	}
	finishReason := "stop"
	switch shell := chatShellTool.FindStringSubmatch(request.Body); {
	case reply.Blocked:
		finishReason = "content_filter"
	case reply.Cut:
		finishReason = "length"
	case len(reply.Calls) > 0 && shell != nil:
		finishReason = "tool_calls"
		for i, call := range reply.Calls {
			arguments := object{"command": call.Rest, "description": "scripted", "is_background": false}
			function := object{"name": shell[1], "arguments": encode(arguments)}
			out.event(delta("tool_calls", []object{{"index": i, "id": newID("call_"), "type": "function", "function": function}}))
		}
	}
	last := choice("delta", object{}, finishReason)
	last["usage"] = usage
	out.event(last)
	fmt.Fprint(out.w, "data: [DONE]\n\n")
}

func (chat) failure(reply Reply) object { return openAI{}.failure(reply) }
