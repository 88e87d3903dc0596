package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
)

// chat is the Chat Completions API, which opencode and Qwen Code use. It treats every tool call as a shell command.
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
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	request := &Request{Vendor: "chat", Model: in.Model, Key: bearerToken(r), unstreamed: !in.Stream}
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
	return request, nil
}

// chatShellTool finds the name that the CLI gives its shell tool.
var chatShellTool = regexp.MustCompile(`"name":"(bash|run_shell_command)"`)

func (chat) writeReply(out *stream, request *Request, reply Reply) {
	if request.unstreamed {
		response := chatChoice(request.Model, "message", object{"role": "assistant", "content": reply.Text}, "stop")
		response["usage"] = chatUsage(reply)
		writeJSON(out.w, http.StatusOK, response)
		return
	}
	delta := func(field string, value any) object {
		return chatChoice(request.Model, "delta", object{"role": "assistant", field: value}, nil)
	}
	if reply.Thought != "" {
		out.event(delta("reasoning_content", reply.Thought))
	}
	if !reply.Blocked && !out.text(reply, func(text string) object { return delta("content", text) }) {
		return
	}
	shellTool := chatShellTool.FindStringSubmatch(request.Body)
	finishReason := "stop"
	switch {
	case reply.Blocked:
		finishReason = "content_filter"
	case reply.Cut:
		finishReason = "length"
	case len(reply.Calls) > 0 && shellTool != nil:
		finishReason = "tool_calls"
		for i, call := range reply.Calls {
			arguments := object{"command": call.Rest, "description": "scripted", "is_background": false}
			function := object{"name": shellTool[1], "arguments": encode(arguments)}
			out.event(delta("tool_calls", []object{{"index": i, "id": newID("call_"), "type": "function", "function": function}}))
		}
	}
	last := chatChoice(request.Model, "delta", object{}, finishReason)
	last["usage"] = chatUsage(reply)
	out.event(last)
	fmt.Fprint(out.w, "data: [DONE]\n\n")
}

// chatChoice returns a response with one choice. The field is "delta" in a stream, and otherwise "message".
func chatChoice(model, field string, message object, finishReason any) object {
	choice := object{"index": 0, field: message, "finish_reason": finishReason}
	return object{"id": "chat", "model": model, "choices": []object{choice}}
}

func chatUsage(reply Reply) object {
	output := OutputTokens + reply.ThoughtTokens
	return object{
		"prompt_tokens":             InputTokens,
		"prompt_tokens_details":     object{"cached_tokens": CachedTokens},
		"completion_tokens":         output,
		"completion_tokens_details": object{"reasoning_tokens": reply.ThoughtTokens},
		"total_tokens":              InputTokens + output,
	}
}

func (chat) errorBody(reply Reply) object { return openAI{}.errorBody(reply) }
