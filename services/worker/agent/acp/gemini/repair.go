package gemini

import (
	"encoding/json"
	"maps"
	"slices"
)

// unanswered stands in for a missing answer of the model. Without it, the CLI joins the next prompt
// to tool results, which some models refuse, or to a prompt that was stopped.
const unanswered = "[This turn ended here, without an answer.]"

// stoppedResult stands in for the result of a call that never returned one.
const stoppedResult = "The turn was stopped, and the outcome of this call is unknown."

// repair returns the messages as the API demands them: each tool call just before its one response,
// and an answer before each new prompt.
//
// The CLI's own history falls short of that. It logs calls in a "toolCalls" field beside a message's
// content, with a second copy of each result, and sometimes under an earlier turn. It also leaves
// the calls of a stopped turn unanswered.
func repair(messages []record) []record {
	r := repairer{logged: map[string]record{}, placed: map[string]bool{}}
	for _, message := range messages {
		r.indexCalls(message.records("toolCalls"))
	}
	for _, message := range messages {
		r.add(message)
	}
	r.answerOpenCalls()
	if running := r.runningCalls(); len(running) > 0 {
		r.add(r.responsesTo(running))
	}
	if r.awaitsModel {
		r.add(derive(r.last(), "unanswered", typeModel, unanswered))
	}
	return r.messages
}

// repairer builds the repaired history, one message at a time.
type repairer struct {
	// messages is the history so far.
	messages []record
	// logged holds the calls from all "toolCalls" fields by their ID, and loggedOrder lists those IDs.
	logged      map[string]record
	loggedOrder []string
	// placed holds the IDs of the calls that have a response in messages.
	placed map[string]bool
	// open lists the calls in the model's own content that have no response yet.
	open []function
	// lastUser is the last prompt or set of results. awaitsModel reports that the model has not replied to it.
	lastUser    record
	awaitsModel bool
}

// indexCalls keeps the latest entry for each call, or the first that has its result.
func (r *repairer) indexCalls(calls []record) {
	for _, call := range calls {
		id := call.text("id")
		if r.logged[id] == nil {
			r.loggedOrder = append(r.loggedOrder, id)
		}
		if r.logged[id]["result"] == nil {
			r.logged[id] = call
		}
	}
}

// add appends a message, after whatever is missing before it.
func (r *repairer) add(message record) {
	message = maps.Clone(message)
	delete(message, "toolCalls")
	held := contentOf(message)
	switch {
	case message.text("type") == typeModel:
		r.open = append(r.open, held.calls...)
		if held.text != "" || len(held.calls) > 0 {
			r.awaitsModel = false
		}
	case isFromUser(message):
		if len(held.responses) > 0 {
			r.placeCalls(message, held.responses)
		} else {
			r.endTurn()
		}
		r.open = nil
		r.lastUser = message
		r.awaitsModel = true
	}
	r.messages = append(r.messages, message)
}

// placeCalls puts the calls that the next message responds to on the model's message before it,
// unless that has them in its content. It adds such a message if there is none.
func (r *repairer) placeCalls(next record, responses []function) {
	calls := make([]record, len(responses))
	for i, response := range responses {
		r.placed[response.ID] = true
		calls[i] = maps.Clone(r.logged[response.ID])
		if calls[i] == nil { // a refused call is not logged
			calls[i] = record{"id": encode(response.ID), "name": encode(response.Name), "args": encode(object{})}
		}
		delete(calls[i], "result")
	}
	if len(r.open) > 0 {
		return
	}
	if len(r.messages) == 0 || r.last().text("type") != typeModel {
		r.messages = append(r.messages, derive(next, "calls", typeModel, ""))
	}
	r.last()["toolCalls"] = encode(calls)
}

// endTurn completes the turn before a new prompt.
func (r *repairer) endTurn() {
	r.answerOpenCalls()
	if r.awaitsModel && len(contentOf(r.lastUser).responses) > 0 {
		r.add(derive(r.last(), "unanswered", typeModel, unanswered))
	}
}

func (r *repairer) answerOpenCalls() {
	if len(r.open) > 0 {
		r.add(r.responsesTo(r.open))
	}
}

// runningCalls returns the calls that the last turn made, and whose results it never sent.
func (r *repairer) runningCalls() []function {
	var running []function
	for _, id := range r.loggedOrder {
		// An older call without a response is one that a summary has replaced.
		isRecent := r.logged[id].text("timestamp") >= r.lastUser.text("timestamp")
		if id != "" && !r.placed[id] && isRecent {
			running = append(running, function{ID: id, Name: r.logged[id].text("name")})
		}
	}
	return running
}

// responsesTo makes the message that responds to the calls, with their logged results where there are any.
func (r *repairer) responsesTo(calls []function) record {
	parts := make([]json.RawMessage, len(calls))
	for i, call := range calls {
		parts[i] = encode(object{"functionResponse": object{
			"id":       call.ID,
			"name":     call.Name,
			"response": object{"error": stoppedResult},
		}})
		for _, result := range r.logged[call.ID].records("result") {
			var response function
			if json.Unmarshal(result["functionResponse"], &response) == nil && response.ID == call.ID {
				parts[i] = encode(result)
			}
		}
	}
	return derive(r.last(), "stopped", typeUser, parts)
}

func (r *repairer) last() record { return r.messages[len(r.messages)-1] }

// derive makes a message with the time of another, and with an ID made from the other's.
func derive(from record, idSuffix, messageType string, content any) record {
	return record{
		"id":        encode(from.text("id") + "-" + idSuffix),
		"timestamp": encode(from.text("timestamp")),
		"type":      encode(messageType),
		"content":   encode(content),
	}
}

// startsWith reports whether repair has only appended to the messages, apart from dropping copies of results.
func startsWith(repaired, messages []record) bool {
	return len(repaired) >= len(messages) && slices.EqualFunc(repaired[:len(messages)], messages, func(a, b record) bool {
		return a.text("id") == b.text("id") && slices.Equal(callIDs(a), callIDs(b))
	})
}

// callIDs returns the calls that a message holds, in its content or beside it.
func callIDs(message record) []string {
	var ids []string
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
