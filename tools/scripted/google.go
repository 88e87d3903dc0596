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

// google is the Gemini API, which Gemini CLI uses. It adds these directives, which modify the step that follows them:
//
//	[[finish REASON]]  always end with this finishReason, such as RECITATION
//	[[malformed N]]    for the first N requests, end on MALFORMED_FUNCTION_CALL after the text
//	[[tokens N]]       report a prompt of N tokens
//	[[daily WORD]]     say that the day's quota is used up, for the models with this word in their name
//	[[plan]]           make a 429 that states a wait say that a Google account's quota is used up until then
//	[[noquota]]        say that the key has no quota at all for the model, as a free key has none for some
//	[[badkey]]         refuse the key, which this API does with a 400
type google struct{}

type googleContent struct {
	Role  string
	Parts []struct {
		Text             string
		Thought          bool
		ThoughtSignature string
		InlineData       *struct{ Data string }
		FunctionCall     *struct{ ID string }
		FunctionResponse *struct {
			ID       string
			Response struct{ Output, Error string }
		}
	}
}

type googleRequest struct{ Contents []googleContent }

func (google) parse(r *http.Request, body []byte) (*Request, error) {
	var in googleRequest
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	if err := checkGoogleHistory(in.Contents); err != nil {
		return nil, err
	}
	return in.request(r), nil
}

func (in googleRequest) request(r *http.Request) *Request {
	model, _, _ := strings.Cut(path.Base(r.URL.Path), ":")
	request := &Request{Vendor: "google", Model: model, Key: apiKey(r, "X-Goog-Api-Key")}
	for _, message := range in.Contents {
		for _, part := range message.Parts {
			switch {
			case part.FunctionResponse != nil:
				request.addResult(part.FunctionResponse.Response.Output + part.FunctionResponse.Response.Error)
			case part.InlineData != nil:
				request.Images = append(request.Images, part.InlineData.Data)
			case message.Role == "user":
				request.addPrompt(part.Text)
			}
		}
	}
	return request
}

// checkGoogleHistory returns an error for a history that the strictest of Google's models would refuse.
func checkGoogleHistory(contents []googleContent) error {
	var previousCalls []string
	lacksSignature := false
	for _, message := range contents {
		var calls, responses []string
		hasPrompt := false
		for _, part := range message.Parts {
			switch {
			case part.FunctionCall != nil:
				// Of parallel calls, only the first is signed.
				if len(calls) == 0 && part.ThoughtSignature == "" {
					lacksSignature = true
				}
				calls = append(calls, part.FunctionCall.ID)
			case part.FunctionResponse != nil:
				responses = append(responses, part.FunctionResponse.ID)
			case message.Role == "user" && part.Text != "":
				hasPrompt = true
			}
		}
		switch {
		// A call need not have an id. Gemini CLI 0.61 then makes one up for a sub-agent's response.
		case !slices.EqualFunc(previousCalls, responses, func(call, response string) bool { return call == response || call == "" }):
			return fmt.Errorf("the calls %q are followed by responses to %q", previousCalls, responses)
		case hasPrompt && len(responses) > 0:
			return errors.New("a prompt shares its turn with a function response")
		case hasPrompt:
			lacksSignature = false // The API checks only the calls since the last prompt.
		}
		previousCalls = calls
	}
	if lacksSignature {
		return errors.New("a function call is missing its thought_signature")
	}
	return nil
}

// serveSide answers the unstreamed requests that the CLI makes for itself. They ask either which model
// should take a prompt, or for a summary of the conversation. The summary repeats the notes for [[recall]].
func (google) serveSide(w http.ResponseWriter, r *http.Request, body []byte) bool {
	if !strings.HasSuffix(r.URL.Path, ":generateContent") {
		return false
	}
	var in googleRequest
	if err := json.Unmarshal(body, &in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return true
	}
	request := in.request(r)
	text := encode(object{"reasoning": "scripted", "model_choice": "flash", "complexity_reasoning": "scripted", "complexity_score": 1})
	if strings.Contains(request.Prompt(), "<state_snapshot>") {
		text = "<state_snapshot>"
		for _, note := range notesIn(request.Prompts) {
			text += "[[note " + note + "]]"
		}
		text += "</state_snapshot>"
	}
	writeJSON(w, http.StatusOK, googleChunk(Reply{}, "STOP", object{"text": text}))
	return true
}

func (google) adjust(request *Request, reply Reply, header http.Header) Reply {
	header.Del("Retry-After") // This API gives the wait only in the body.
	word, daily := reply.option("daily")
	switch {
	case reply.Status == statusOverloaded:
		reply.Status = http.StatusServiceUnavailable
	case daily && strings.Contains(request.Model, word), reply.hasOption("noquota"):
		reply.Status = http.StatusTooManyRequests
	case reply.hasOption("badkey"):
		reply.Status = http.StatusBadRequest
	}
	return reply
}

// googleChunk returns one event of a response. Every event reports the usage so far.
// The last event, which is the one with a finishReason, reports the total.
func googleChunk(reply Reply, finishReason string, parts ...object) object {
	input := InputTokens
	if given, ok := reply.option("tokens"); ok {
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

func (google) writeReply(out *stream, request *Request, reply Reply) {
	const signature = "c2NyaXB0ZWQ="
	if reply.Blocked {
		out.event(googleChunk(reply, "SAFETY", object{"text": ""}))
		return
	}
	if reply.Thought != "" {
		out.event(googleChunk(reply, "", object{"text": "**Thinking**\n\n" + reply.Thought, "thought": true}))
	}
	piece := func(text string) object { return googleChunk(reply, "", object{"text": text}) }
	parts := reply.splitParts()
	if len(parts) == 0 {
		parts = []Reply{reply} // A reply without text can still stall or drop.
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
	given, _ := reply.option("malformed")
	malformed, _ := strconv.Atoi(given)
	switch {
	case request.Attempt < malformed:
		return "MALFORMED_FUNCTION_CALL"
	case reply.Cut:
		return "MAX_TOKENS"
	}
	reason, _ := reply.option("finish")
	return cmp.Or(reason, "STOP")
}

// geminiTool returns the Gemini CLI tool, and its arguments, that carries out a directive.
func geminiTool(d Directive) (name string, args any) {
	first, rest := d.cutFirstWord()
	switch d.Verb {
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

func (google) errorBody(reply Reply) object {
	failure := object{"code": reply.Status, "message": "scripted failure", "status": googleStatus(reply.Status)}
	planWait, isPlanLimit := reply.planWait()
	switch {
	case reply.Limit > 0:
		const tooLong = "The input token count (%d) exceeds the maximum number of tokens allowed (%d)."
		failure["message"] = fmt.Sprintf(tooLong, reply.Tokens, reply.Limit)
	case reply.Poisoned:
		failure["message"] = "Request contains an invalid argument."
	case reply.hasOption("badkey"):
		failure["message"] = "API key expired. Please renew the API key."
		failure["details"] = []object{{"@type": googleRPC + "ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}}
	case reply.hasOption("daily"):
		// The real API asks for a wait of a few seconds even when the quota is for the day.
		addGoogleQuota(failure, "GenerateRequestsPerDayPerProjectPerModel", 25, "2")
	case reply.hasOption("noquota"):
		addGoogleQuota(failure, "GenerateRequestsPerDayPerProjectPerModel-FreeTier", 0, "2")
	case isPlanLimit:
		addGooglePlanQuota(failure, planWait)
	case reply.Status == http.StatusTooManyRequests && reply.RetryAfter != "":
		addGoogleQuota(failure, "GenerateRequestsPerMinutePerProjectPerModel", 25, reply.RetryAfter)
	case reply.Status == http.StatusServiceUnavailable:
		failure["message"] = "The model is overloaded. Please try again later."
	}
	return object{"error": failure}
}

// googleStatus returns the name of the gRPC code that goes with an HTTP status.
func googleStatus(httpStatus int) string {
	switch httpStatus {
	case http.StatusBadRequest:
		return "INVALID_ARGUMENT"
	case http.StatusUnauthorized:
		return "UNAUTHENTICATED"
	case http.StatusForbidden:
		return "PERMISSION_DENIED"
	case http.StatusNotFound:
		return "NOT_FOUND"
	case http.StatusTooManyRequests:
		return "RESOURCE_EXHAUSTED"
	case http.StatusInternalServerError:
		return "INTERNAL"
	case http.StatusServiceUnavailable:
		return "UNAVAILABLE"
	}
	return "UNKNOWN"
}

const googleRPC = "type.googleapis.com/google.rpc."

// addGoogleQuota turns an error into one for an exceeded quota, which asks for a wait of that many seconds.
func addGoogleQuota(failure object, quotaID string, limit int, seconds string) {
	const metric = "generativelanguage.googleapis.com/generate_requests_per_model"
	failure["message"] = "You exceeded your current quota, please check your plan and billing details.\n" +
		"* Quota exceeded for metric: " + metric + ", limit: " + fmt.Sprint(limit) + "\nPlease retry in " + seconds + "s."
	violation := object{"quotaMetric": metric, "quotaId": quotaID, "quotaValue": fmt.Sprint(limit)}
	failure["details"] = []object{
		{"@type": googleRPC + "QuotaFailure", "violations": []object{violation}},
		{"@type": googleRPC + "RetryInfo", "retryDelay": seconds + "s"},
	}
}
