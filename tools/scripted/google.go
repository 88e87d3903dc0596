package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
)

// google is the Gemini API.
type google struct{}

func (google) parse(r *http.Request, body []byte) (*Request, error) {
	var in struct {
		Contents []struct {
			Role  string `json:"role"`
			Parts []struct {
				Text   string               `json:"text"`
				Call   *struct{ ID string } `json:"functionCall"`
				Result *struct {
					ID       string
					Response struct{ Output, Error string } `json:"response"`
				} `json:"functionResponse"`
			} `json:"parts"`
		} `json:"contents"`
	}
	err := json.Unmarshal(body, &in)
	model, _, _ := strings.Cut(path.Base(r.URL.Path), ":")
	request := &Request{Vendor: "google", Model: model, Key: bearer(r, "X-Goog-Api-Key")}
	var calls []string
	for _, message := range in.Contents {
		var answered, made []string
		for _, part := range message.Parts {
			switch {
			case part.Call != nil:
				made = append(made, part.Call.ID)
			case part.Result != nil:
				answered = append(answered, part.Result.ID)
				request.addResult(part.Result.Response.Output + part.Result.Response.Error)
			case message.Role == "user":
				request.addPrompt(part.Text)
			}
		}
		if !slices.Equal(calls, answered) { // the real API is as strict
			err = fmt.Errorf("the calls %q are followed by responses to %q", calls, answered)
		}
		calls = made
	}
	return request, err
}

func candidate(finishReason string, parts ...object) object {
	one := object{"content": object{"role": "model", "parts": parts}}
	if finishReason != "" {
		one["finishReason"] = finishReason
	}
	return object{"candidates": []object{one}, "usageMetadata": object{
		"promptTokenCount": InputTokens, "cachedContentTokenCount": CachedTokens,
		"candidatesTokenCount": OutputTokens, "totalTokenCount": InputTokens + OutputTokens,
	}}
}

func (google) reply(out *stream, _ *Request, reply Reply) {
	switch {
	case reply.Tool != nil:
		name, args := geminiTool(*reply.Tool)
		out.event(candidate("STOP", object{"functionCall": object{"name": name, "args": args}, "thoughtSignature": "c2NyaXB0ZWQ="}))
	case reply.Blocked:
		out.event(candidate("SAFETY", object{"text": ""}))
	case out.text(reply, func(text string) object { return candidate("", object{"text": text}) }):
		out.event(candidate("STOP", object{"text": ""}))
	}
}

// googleSideAnswer serves the CLI's own questions, such as which model a prompt deserves.
func googleSideAnswer() object {
	return candidate("STOP", object{"text": encode(object{
		"reasoning": "scripted", "model_choice": "flash", "complexity_reasoning": "scripted", "complexity_score": 1,
	})})
}

func geminiTool(d Directive) (name string, args any) {
	switch first, rest := d.split(); d.Verb {
	case "write":
		return "write_file", object{"file_path": first, "content": rest}
	case "read":
		return "read_file", object{"file_path": first}
	case "call":
		tool, arguments, _ := strings.Cut(rest, " ")
		return "mcp_" + first + "_" + tool, json.RawMessage(arguments)
	}
	return "run_shell_command", object{"command": d.Rest, "description": "scripted"}
}

func (google) failure(reply Reply) object {
	failure := object{"code": reply.Status, "message": "scripted failure"}
	if reply.RetryAfter != "" {
		failure["details"] = []object{{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": reply.RetryAfter + "s"}}
	}
	return object{"error": failure}
}
