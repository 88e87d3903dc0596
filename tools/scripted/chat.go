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

func (chat) reply(out *stream, request *Request, reply Reply) {
	usage := object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	choice := func(name string, message object, finishReason any) object {
		return object{"id": "chat", "model": request.Model, "choices": []object{{"index": 0, name: message, "finish_reason": finishReason}}}
	}
	if request.whole {
		writeJSON(out.w, http.StatusOK, choice("message", object{"role": "assistant", "content": reply.Text}, "stop"))
		return
	}
	last := choice("delta", object{}, "stop")
	switch name := regexp.MustCompile(`"name":"(bash|run_shell_command)"`).FindStringSubmatch(request.Body); {
	case reply.Tool != nil && name != nil:
		function := object{"name": name[1], "arguments": encode(object{"command": reply.Tool.Rest, "description": "scripted", "is_background": false})}
		out.event(choice("delta", object{"role": "assistant", "tool_calls": []object{{"index": 0, "id": newID("call_"), "type": "function", "function": function}}}, nil))
		last = choice("delta", object{}, "tool_calls")
	case !out.text(reply, func(text string) object { return choice("delta", object{"role": "assistant", "content": text}, nil) }):
		return
	}
	last["usage"] = usage
	out.event(last)
	fmt.Fprint(out.w, "data: [DONE]\n\n")
}

func (chat) failure(reply Reply) object { return openAI{}.failure(reply) }
