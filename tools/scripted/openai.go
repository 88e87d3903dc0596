package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// openAI is the Responses API, which Codex uses. Like Codex's current models, it calls tools through Codex's
// JavaScript tool. It adds these directives, which modify the step that follows them:
//
//	[[error NAME N]]   fail with the entry NAME of openAIErrors, always or for the first N requests
//	[[streamed]]       send the step's error as response.failed, after a 200
//	[[filter TEXT]]    for one request, send this text and stop at the content filter
//	[[phase NAME]]     give the messages this phase; "none" leaves it out, as other providers do
//	[[reroute MODEL]]  say that another model has answered
//	[[used N]]         report N input tokens, which can make Codex compact the conversation
//	[[plan]]           make a 429 that states a wait say that a subscription's window is used up until then
type openAI struct{}

const (
	// Codex asks for a summary with this prompt, unless it has the API compact the conversation.
	compactionPrompt = "You are performing a CONTEXT CHECKPOINT COMPACTION"
	// summaryHeading marks a summary that this model wrote, so that it can read the summary back.
	summaryHeading = "Results so far: "
	// newTaskHeading starts the message with which Codex sets a sub-agent to work.
	newTaskHeading = "Message Type: NEW_TASK"
	// adjust gives a reply a directive with failedVerb to name the entry of openAIErrors that is to be sent.
	failedVerb = "failed"
)

// reasoning holds the reasoning effort, which a request can set both at its top and in an item.
type reasoning struct {
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
}

type openAIRequest struct {
	reasoning
	Model string       `json:"model"`
	Input []openAIItem `json:"input"`
}

type openAIItem struct {
	reasoning
	Type      string  `json:"type"`
	Role      string  `json:"role"`
	CallID    string  `json:"call_id"`
	Content   content `json:"content"`
	Output    content `json:"output"`
	Encrypted string  `json:"encrypted_content"`
}

func (openAI) parse(r *http.Request, body []byte) (*Request, error) {
	var in openAIRequest
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	request := in.request()
	request.Key = bearerToken(r)
	return request, nil
}

func (in openAIRequest) request() *Request {
	request := &Request{Vendor: "openai", Model: in.Model, Effort: in.Reasoning.Effort}
	for _, item := range in.Input {
		request.Effort = cmp.Or(item.Reasoning.Effort, request.Effort)
		text := cmp.Or(item.Content.text(), item.Encrypted)
		_, summary, isSummary := strings.Cut(text, summaryHeading)
		switch {
		case strings.HasSuffix(item.Type, "_call_output"):
			request.addResult(item.Output.text())
		case item.Type == "compaction_trigger":
			request.addPrompt(compactionPrompt)
		case isSummary:
			var results []string
			_ = json.Unmarshal([]byte(summary), &results) // summarize wrote this JSON.
			for _, result := range results {
				request.addResult(result)
			}
		case item.Role == "user", item.Type == "agent_message" && strings.HasPrefix(text, newTaskHeading):
			request.addPrompt(text)
			request.addImages(item.Content)
		}
	}
	return request
}

// decodeOpenAIRequest decodes the body again, for details that Request does not have.
func decodeOpenAIRequest(request *Request) openAIRequest {
	var in openAIRequest
	_ = json.Unmarshal([]byte(request.Body), &in) // parse has already accepted this body.
	return in
}

// summarize answers a request for compaction. The summary keeps the start of each of the turn's tool results,
// so that the turn continues from the same step. Codex itself keeps the prompts.
func (in openAIRequest) summarize() string {
	in.Input = in.Input[:len(in.Input)-1] // The last item is the request for the summary.
	results := in.request().Fresh
	for i, result := range results {
		results[i] = fmt.Sprintf("%.200s", result)
	}
	return summaryHeading + encode(results)
}

// serveSide answers Codex's web search. It also refuses Codex's WebSocket, with the status that makes Codex use HTTP.
func (openAI) serveSide(w http.ResponseWriter, r *http.Request, body []byte) bool {
	switch {
	case r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/responses"):
		w.WriteHeader(http.StatusUpgradeRequired)
	case r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/alpha/search"):
		var in struct {
			Commands json.RawMessage `json:"commands"`
		}
		_ = json.Unmarshal(body, &in) // A malformed search finds nothing.
		writeJSON(w, http.StatusOK, object{"output": "pages found for " + string(in.Commands), "results": []object{}})
	default:
		return false
	}
	return true
}

func (openAI) adjust(request *Request, reply Reply, header http.Header) Reply {
	if model, ok := reply.option("reroute"); ok {
		header.Set("OpenAI-Model", model)
	}
	name := openAIErrorName(request, reply)
	if name == "" {
		return reply
	}
	if wait, ok := reply.planWait(); ok {
		setCodexPlanHeaders(header, wait)
	}
	failed := Reply{
		Status:     openAIErrors[name].status,
		RetryAfter: reply.RetryAfter,
		Wait:       reply.Wait,
		directives: []Directive{{Verb: failedVerb, Rest: name}},
	}
	if reply.hasOption("streamed") || failed.Status == http.StatusOK {
		failed.Status = 0
		header.Del("Retry-After")
	}
	return failed
}

func (api openAI) writeReply(out *stream, request *Request, reply Reply) {
	response := openAIResponse{out: out, id: newID("resp_"), model: request.Model}
	response.event("created", object{"status": "in_progress"})
	if reply.hasOption(failedVerb) {
		response.event("failed", object{"status": "failed", "error": api.errorBody(reply)["error"]})
		return
	}
	if strings.HasPrefix(request.Prompt(), compactionPrompt) {
		response.compact(decodeOpenAIRequest(request))
		return
	}
	if reply.Thought != "" {
		response.think(reply.Thought)
	}
	if text, ok := reply.option("filter"); ok && request.Attempt == 0 {
		response.say(Reply{Text: text}, "final_answer", "incomplete")
		response.end(reply, "content_filter")
		return
	}
	parts := reply.splitParts()
	// A reply without text can still stall or drop.
	if len(parts) == 0 && !out.text(reply, nil) {
		return
	}
	for i, part := range parts {
		status := "completed"
		if reply.Cut && i == len(parts)-1 {
			status = "incomplete"
		}
		if !response.say(part, phaseOf(reply, i), status) {
			return
		}
	}
	for _, call := range reply.Calls {
		response.add(codexCall(call))
	}
	if reply.Cut {
		response.end(reply, "max_output_tokens")
	} else {
		response.end(reply, "")
	}
}

// phaseOf returns the phase of one of a reply's messages, which tells Codex whether it is commentary or the answer.
func phaseOf(reply Reply, part int) string {
	if phase, ok := reply.option("phase"); ok {
		return phase
	}
	if preface, ok := reply.option("preface"); ok && reply.Parts[part] == preface {
		return "commentary"
	}
	return "final_answer"
}

// openAIResponse streams the items of one response.
type openAIResponse struct {
	out    *stream
	id     string
	model  string
	output []object
}

func (r *openAIResponse) event(kind string, fields object) {
	response := object{"id": r.id, "object": "response", "model": r.model, "output": r.output, "usage": nil}
	maps.Copy(response, fields)
	r.out.event(object{"type": "response." + kind, "response": response})
}

func (r *openAIResponse) begin(item object) {
	r.out.event(object{"type": "response.output_item.added", "output_index": len(r.output), "item": item})
}

func (r *openAIResponse) finish(item object) {
	r.out.event(object{"type": "response.output_item.done", "output_index": len(r.output), "item": item})
	r.output = append(r.output, item)
}

func (r *openAIResponse) add(item object) {
	r.begin(item)
	r.finish(item)
}

func (r *openAIResponse) think(thought string) {
	item := object{"type": "reasoning", "id": newID("rs_"), "summary": []object{}}
	r.begin(item)
	r.out.event(object{"type": "response.reasoning_summary_part.added", "item_id": item["id"], "summary_index": 0})
	r.out.event(object{"type": "response.reasoning_summary_text.delta", "item_id": item["id"], "summary_index": 0, "delta": thought})
	r.out.event(object{"type": "response.reasoning_summary_text.done", "item_id": item["id"], "summary_index": 0, "text": thought})
	item["summary"] = []object{{"type": "summary_text", "text": thought}}
	item["encrypted_content"] = newID("gAAAA")
	r.finish(item)
}

// say sends a message, and reports whether the response continues after it.
func (r *openAIResponse) say(part Reply, phase, status string) bool {
	item := object{"type": "message", "role": "assistant", "id": newID("msg_"), "status": "in_progress", "content": []object{}}
	if phase != "none" {
		item["phase"] = phase
	}
	r.begin(item)
	delta := func(text string) object {
		return object{"type": "response.output_text.delta", "item_id": item["id"], "delta": text}
	}
	if !r.out.text(part, delta) {
		return false
	}
	item["status"] = status
	item["content"] = []object{{"type": "output_text", "text": part.Text}}
	r.finish(item)
	return true
}

// compact sends a summary: as a compaction item if Codex asked the API to compact, and otherwise as a message.
func (r *openAIResponse) compact(in openAIRequest) {
	if in.Input[len(in.Input)-1].Type == "compaction_trigger" {
		r.add(object{"type": "compaction", "id": newID("cmp_"), "encrypted_content": in.summarize()})
	} else {
		r.say(Reply{Text: in.summarize()}, "final_answer", "completed")
	}
	r.end(Reply{}, "")
}

// end sends the last event, with the usage. A reason that is not empty marks the response as incomplete.
func (r *openAIResponse) end(reply Reply, reason string) {
	input := InputTokens
	if used, ok := reply.option("used"); ok {
		input, _ = strconv.Atoi(used)
	}
	output := OutputTokens + reply.ThoughtTokens
	usage := object{
		"input_tokens":          input,
		"input_tokens_details":  object{"cached_tokens": CachedTokens},
		"output_tokens":         output,
		"output_tokens_details": object{"reasoning_tokens": reply.ThoughtTokens},
		"total_tokens":          input + output,
	}
	if reason == "" {
		r.event("completed", object{"status": "completed", "usage": usage})
	} else {
		r.event("incomplete", object{"status": "incomplete", "usage": usage, "incomplete_details": object{"reason": reason}})
	}
}

// codexCall returns the output item for a directive's tool call. A few tools are called directly and not from JavaScript.
func codexCall(d Directive) object {
	name, arguments := d.cutFirstWord()
	outsideJavaScript := []string{"wait", "request_user_input_async", "send_message_to_user_async"}
	if d.Verb == "tool" && slices.Contains(outsideJavaScript, name) {
		return object{"type": "function_call", "id": newID("fc_"), "call_id": newID("call_"), "name": name, "arguments": arguments}
	}
	if namespace, name, ok := strings.Cut(name, "."); ok && d.Verb == "tool" { // such as collaboration.spawn_agent
		return object{"type": "function_call", "call_id": newID("call_"), "namespace": namespace, "name": name, "arguments": arguments}
	}
	return object{"type": "custom_tool_call", "id": newID("ctc_"), "call_id": newID("call_"), "name": "exec", "input": codexScript(d)}
}

// codexScript returns the JavaScript that carries out a directive.
func codexScript(d Directive) string {
	command := object{"cmd": d.Rest, "yield_time_ms": 30000}
	first, rest := d.cutFirstWord()
	switch d.Verb {
	case "write":
		patch := "*** Begin Patch\n*** Add File: " + first + "\n+" + rest + "\n*** End Patch"
		return fmt.Sprintf("text(await tools.apply_patch(%s))", encode(patch))
	case "call":
		tool, arguments, _ := strings.Cut(rest, " ")
		return fmt.Sprintf("text(await tools.mcp__%s__%s(%s))", first, tool, arguments)
	case "tool":
		if first == "exec" { // This is the JavaScript tool itself.
			return rest
		}
		return fmt.Sprintf("text(await tools.%s(%s))", first, rest)
	case "read":
		command["cmd"] = "cat " + first // Codex has no tool for reading files.
	case "escalate":
		command["sandbox_permissions"] = "require_escalated"
		command["justification"] = "scripted"
	}
	return fmt.Sprintf("text((await tools.exec_command(%s)).output)", encode(command))
}
