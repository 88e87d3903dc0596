package acp

import (
	"encoding/json"
	"maps"
	"slices"
)

// unanswered stands where the model's answer is missing. Without it the CLI joins the next prompt to
// the results of tools, which some models refuse, or to a prompt that was stopped.
const unanswered = "[This turn ended here, without an answer.]"

// repair returns the messages as the API demands them: each tool call just before its one response,
// and an answer before each new prompt. The CLI keeps a second copy of each result with its call,
// may file a call under an earlier turn, and leaves the calls of a stopped turn unanswered.
func repair(messages []record) []record {
	r := repairer{filed: map[string]record{}, placed: map[string]bool{}}
	for _, message := range messages {
		r.file(message.records("toolCalls"))
	}
	for _, message := range messages {
		r.add(message)
	}
	r.answerOpenCalls()
	if running := r.runningCalls(); len(running) > 0 {
		r.add(r.responsesTo(running))
	}
	if r.awaitsModel {
		r.add(r.derive("unanswered", "gemini", unanswered))
	}
	return r.messages
}

type repairer struct {
	messages []record
	// filed are the calls that were kept beside the messages' content, and filedOrder their IDs.
	filed      map[string]record
	filedOrder []string
	// placed are the IDs of the calls that messages holds.
	placed map[string]bool
	// open are the calls in the model's own content that have no response yet.
	open []function
	// lastUser is the last prompt or set of results, and awaitsModel says that nothing has followed it.
	lastUser    record
	awaitsModel bool
}

func (r *repairer) file(calls []record) {
	for _, call := range calls {
		id := call.text("id")
		if r.filed[id] == nil {
			r.filedOrder = append(r.filedOrder, id)
		}
		if r.filed[id]["result"] == nil {
			r.filed[id] = call
		}
	}
}

func (r *repairer) add(message record) {
	message = maps.Clone(message)
	delete(message, "toolCalls")
	has := contentOf(message)
	switch {
	case message.text("type") == "gemini":
		r.open = append(r.open, has.calls...)
		r.awaitsModel = r.awaitsModel && has.text == "" && len(has.calls) == 0
	case isFromUser(message):
		if len(has.responses) > 0 {
			r.placeCalls(message, has.responses)
		} else {
			r.endTurn()
		}
		r.open = nil
		r.lastUser = message
		r.awaitsModel = true
	}
	r.messages = append(r.messages, message)
}

// placeCalls gives the model's last message the calls that the responses are for.
func (r *repairer) placeCalls(next record, responses []function) {
	calls := make([]record, len(responses))
	for i, response := range responses {
		r.placed[response.ID] = true
		calls[i] = maps.Clone(r.filed[response.ID])
		if calls[i] == nil { // a refused call is not filed
			calls[i] = record{"id": encode(response.ID), "name": encode(response.Name), "args": encode(object{})}
		}
		delete(calls[i], "result")
	}
	if len(r.open) > 0 {
		return
	}
	if len(r.messages) == 0 || r.messages[len(r.messages)-1].text("type") != "gemini" {
		r.messages = append(r.messages, derive(next, "calls", "gemini", ""))
	}
	r.messages[len(r.messages)-1]["toolCalls"] = encode(calls)
}

// endTurn makes way for a prompt.
func (r *repairer) endTurn() {
	r.answerOpenCalls()
	if r.awaitsModel && len(contentOf(r.lastUser).responses) > 0 {
		r.add(r.derive("unanswered", "gemini", unanswered))
	}
}

func (r *repairer) answerOpenCalls() {
	if len(r.open) > 0 {
		r.add(r.responsesTo(r.open))
	}
}

// runningCalls returns the calls that the last turn made, and whose results it never sent.
func (r *repairer) runningCalls() (running []function) {
	for _, id := range r.filedOrder {
		// An older call without a response is one that a summary has replaced.
		isRecent := r.filed[id].text("timestamp") >= r.lastUser.text("timestamp")
		if id != "" && !r.placed[id] && isRecent {
			running = append(running, function{ID: id, Name: r.filed[id].text("name")})
		}
	}
	return running
}

func (r *repairer) responsesTo(calls []function) record {
	parts := make([]json.RawMessage, len(calls))
	for i, call := range calls {
		parts[i] = encode(object{"functionResponse": object{
			"id": call.ID, "name": call.Name, "response": object{"error": "The turn was stopped, and the outcome of this call is unknown."},
		}})
		for _, result := range r.filed[call.ID].records("result") {
			var response function
			if json.Unmarshal(result["functionResponse"], &response) == nil && response.ID == call.ID {
				parts[i] = encode(result)
			}
		}
	}
	return r.derive("stopped", "user", parts)
}

// derive makes a message that is to follow the last.
func (r *repairer) derive(suffix, kind string, content any) record {
	return derive(r.messages[len(r.messages)-1], suffix, kind, content)
}

// derive makes a message that belongs with another.
func derive(from record, suffix, kind string, content any) record {
	return record{
		"id": encode(from.text("id") + "-" + suffix), "timestamp": encode(from.text("timestamp")),
		"type": encode(kind), "content": encode(content),
	}
}

// startsWith reports whether repair has left the messages as they were, but for copies of results.
func startsWith(repaired, messages []record) bool {
	return len(repaired) >= len(messages) && slices.EqualFunc(repaired[:len(messages)], messages, func(a, b record) bool {
		return a.text("id") == b.text("id") && slices.Equal(callIDs(a), callIDs(b))
	})
}

// callIDs returns the calls that a message holds, in its content or beside it.
func callIDs(message record) (ids []string) {
	for _, call := range contentOf(message).calls {
		ids = append(ids, call.ID)
	}
	for _, call := range message.records("toolCalls") {
		if id := call.text("id"); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
