package scripted

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

// google is the Gemini API. It adds these directives, each of which shapes the step that follows:
//
//	[[finish REASON]]  always end with this finishReason, such as RECITATION
//	[[malformed N]]    for the first N requests, end on MALFORMED_FUNCTION_CALL after the text
//	[[tokens N]]       report a prompt of N tokens
//	[[daily WORD]]     say that the day's quota is used up, for the models with this word in their name
//	[[badkey]]         refuse the key, which this API does with a 400
type google struct{}

type googleContent struct {
	Role  string
	Parts []struct {
		Text             string
		Thought          bool
		ThoughtSignature string
		FunctionCall     *struct{ ID string }
		FunctionResponse *struct {
			ID       string
			Response struct{ Output, Error string }
		}
	}
}

func (google) parse(r *http.Request, body []byte) (*Request, error) {
	var in struct{ Contents []googleContent }
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	model, _, _ := strings.Cut(path.Base(r.URL.Path), ":")
	request := &Request{Vendor: "google", Model: model, Key: bearer(r, "X-Goog-Api-Key")}
	for _, message := range in.Contents {
		for _, part := range message.Parts {
			switch {
			case part.FunctionResponse != nil:
				request.addResult(part.FunctionResponse.Response.Output + part.FunctionResponse.Response.Error)
			case message.Role == "user":
				request.addPrompt(part.Text)
			}
		}
	}
	return request, checkGoogleHistory(in.Contents)
}

// checkGoogleHistory refuses the histories that the strictest of Google's models do.
func checkGoogleHistory(contents []googleContent) error {
	var open []string
	unsigned := false
	for _, message := range contents {
		var made, answered []string
		hasPrompt := false
		for _, part := range message.Parts {
			switch {
			case part.FunctionCall != nil:
				// Of parallel calls, only the first is signed.
				unsigned = unsigned || len(made) == 0 && part.ThoughtSignature == ""
				made = append(made, part.FunctionCall.ID)
			case part.FunctionResponse != nil:
				answered = append(answered, part.FunctionResponse.ID)
			case message.Role == "user" && part.Text != "":
				hasPrompt = true
			}
		}
		switch {
		case !slices.Equal(open, answered):
			return fmt.Errorf("the calls %q are followed by responses to %q", open, answered)
		case hasPrompt && len(answered) > 0:
			return errors.New("a prompt shares its turn with a function response")
		case hasPrompt:
			unsigned = false // only the calls since the last prompt are checked
		}
		open = made
	}
	if unsigned {
		return errors.New("a function call is missing its thought_signature")
	}
	return nil
}

// serveSide answers the CLI's own questions: which model a prompt deserves, and how the
// conversation can be summed up.
func (g google) serveSide(_ *Model, w http.ResponseWriter, r *http.Request, body []byte) bool {
	if !strings.HasSuffix(r.URL.Path, ":generateContent") {
		return false
	}
	request, err := g.parse(r, body)
	if request == nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return true
	}
	text := encode(object{"reasoning": "scripted", "model_choice": "flash", "complexity_reasoning": "scripted", "complexity_score": 1})
	if strings.Contains(request.Prompt(), "<state_snapshot>") {
		text = "<state_snapshot>"
		for _, note := range notes(request.Prompts) {
			text += "[[note " + note + "]]"
		}
		text += "</state_snapshot>"
	}
	writeJSON(w, http.StatusOK, googleChunk(Reply{}, "STOP", object{"text": text}))
	return true
}

func (google) adjust(request *Request, reply Reply, header http.Header) Reply {
	header.Del("Retry-After") // the wait is stated in the body alone
	word, daily := reply.Option("daily")
	_, badKey := reply.Option("badkey")
	switch {
	case reply.Status == 529:
		reply.Status = http.StatusServiceUnavailable
	case daily && strings.Contains(request.Model, word):
		reply.Status = http.StatusTooManyRequests
	case badKey:
		reply.Status = http.StatusBadRequest
	}
	return reply
}

// googleChunk makes one event of a response. Each has the usage so far, and the last has all of it.
func googleChunk(reply Reply, finishReason string, parts ...object) object {
	input := InputTokens
	if given, ok := reply.Option("tokens"); ok {
		input, _ = strconv.Atoi(given)
	}
	candidate := object{"content": object{"role": "model", "parts": parts}, "index": 0}
	usage := object{"promptTokenCount": input}
	output := 1
	if finishReason != "" {
		candidate["finishReason"] = finishReason
		usage["cachedContentTokenCount"] = CachedTokens
		output = OutputTokens
	}
	if reply.ThoughtTokens > 0 {
		usage["thoughtsTokenCount"] = reply.ThoughtTokens
	}
	usage["candidatesTokenCount"] = output
	usage["totalTokenCount"] = input + output + reply.ThoughtTokens
	return object{"candidates": []object{candidate}, "usageMetadata": usage}
}

func (google) reply(out *stream, request *Request, reply Reply) {
	const signature = "c2NyaXB0ZWQ="
	if reply.Blocked {
		out.event(googleChunk(reply, "SAFETY", object{"text": ""}))
		return
	}
	if reply.Thought != "" {
		out.event(googleChunk(reply, "", object{"text": "**Thinking**\n\n" + reply.Thought, "thought": true}))
	}
	piece := func(text string) object { return googleChunk(reply, "", object{"text": text}) }
	parts := reply.Split()
	if len(parts) == 0 {
		parts = []Reply{reply} // it may still stall
	}
	for _, part := range parts {
		if !out.text(part, piece) {
			return
		}
	}
	finishReason := googleFinishReason(request, reply)
	last := []object{{"text": ""}}
	if len(reply.Calls) > 0 && finishReason == "STOP" {
		last = nil
		for _, call := range reply.Calls {
			name, args := geminiTool(call)
			last = append(last, object{"functionCall": object{"name": name, "args": args}})
		}
	}
	if len(reply.Calls) > 0 || reply.Thought != "" {
		last[0]["thoughtSignature"] = signature
	}
	out.event(googleChunk(reply, finishReason, last...))
}

func googleFinishReason(request *Request, reply Reply) string {
	given, _ := reply.Option("malformed")
	malformed, _ := strconv.Atoi(given)
	switch {
	case request.Attempt < malformed:
		return "MALFORMED_FUNCTION_CALL"
	case reply.Cut:
		return "MAX_TOKENS"
	}
	reason, _ := reply.Option("finish")
	return cmp.Or(reason, "STOP")
}

func geminiTool(d Directive) (name string, args any) {
	switch first, rest := d.split(); d.Verb {
	case "write":
		return "write_file", object{"file_path": first, "content": rest}
	case "read":
		return "read_file", object{"file_path": first}
	case "tool":
		return first, json.RawMessage(rest)
	case "call":
		tool, arguments, _ := strings.Cut(rest, " ")
		return "mcp_" + first + "_" + tool, json.RawMessage(arguments)
	}
	return "run_shell_command", object{"command": d.Rest, "description": "scripted"}
}

func (google) failure(reply Reply) object {
	status := map[int]string{
		400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND",
		429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE",
	}[reply.Status]
	failure := object{"code": reply.Status, "message": "scripted failure", "status": cmp.Or(status, "UNKNOWN")}
	_, daily := reply.Option("daily")
	_, badKey := reply.Option("badkey")
	switch {
	case reply.Limit > 0:
		const tooLong = "The input token count (%d) exceeds the maximum number of tokens allowed (%d)."
		failure["message"] = fmt.Sprintf(tooLong, reply.Tokens, reply.Limit)
	case reply.Poisoned:
		failure["message"] = "Request contains an invalid argument."
	case badKey:
		failure["message"] = "API key expired. Please renew the API key."
		failure["details"] = []object{{"@type": googleRPC + "ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}}
	case daily:
		// It states a wait of seconds all the same.
		addGoogleQuota(failure, "GenerateRequestsPerDayPerProjectPerModel", "2")
	case reply.Status == http.StatusTooManyRequests && reply.RetryAfter != "":
		addGoogleQuota(failure, "GenerateRequestsPerMinutePerProjectPerModel", reply.RetryAfter)
	case reply.Status == http.StatusServiceUnavailable:
		failure["message"] = "The model is overloaded. Please try again later."
	}
	return object{"error": failure}
}

const googleRPC = "type.googleapis.com/google.rpc."

func addGoogleQuota(failure object, quotaID, seconds string) {
	const metric = "generativelanguage.googleapis.com/generate_requests_per_model"
	failure["message"] = "You exceeded your current quota, please check your plan and billing details.\n" +
		"* Quota exceeded for metric: " + metric + ", limit: 25\nPlease retry in " + seconds + "s."
	failure["details"] = []object{
		{"@type": googleRPC + "QuotaFailure", "violations": []object{{"quotaMetric": metric, "quotaId": quotaID, "quotaValue": "25"}}},
		{"@type": googleRPC + "RetryInfo", "retryDelay": seconds + "s"},
	}
}
