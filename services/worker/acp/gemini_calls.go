package acp

import (
	"encoding/json"
	"strings"
)

type functionRef struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// functionsIn returns the calls and the responses in a message's content.
func functionsIn(message record) (calls, responses []functionRef) {
	var parts []struct{ FunctionCall, FunctionResponse *functionRef }
	_ = json.Unmarshal(message["content"], &parts) // plain text has neither
	for _, part := range parts {
		if part.FunctionCall != nil {
			calls = append(calls, *part.FunctionCall)
		}
		if part.FunctionResponse != nil {
			responses = append(responses, *part.FunctionResponse)
		}
	}
	return calls, responses
}

// pairToolCalls puts each tool call just before its one response, as the API demands. The CLI
// keeps a second copy of each result with its call, may file a call under an earlier turn, and
// leaves the call of a stopped turn unanswered.
func pairToolCalls(messages []record) (paired []record) {
	filed := takeToolCalls(messages)
	var open []functionRef // the calls in the last message's own content
	for _, message := range messages {
		calls, responses := functionsIn(message)
		switch {
		case len(open) > 0 && len(responses) == 0:
			paired = append(paired, stoppedResponses(paired[len(paired)-1], open))
		case len(open) == 0 && len(responses) > 0:
			if len(paired) == 0 || string(paired[len(paired)-1]["type"]) != `"gemini"` {
				paired = append(paired, derive(message, "calls", "gemini", ""))
			}
			paired[len(paired)-1]["toolCalls"] = callsFor(responses, filed)
		}
		paired, open = append(paired, message), calls
	}
	if len(open) > 0 {
		paired = append(paired, stoppedResponses(paired[len(paired)-1], open))
	}
	return paired
}

// takeToolCalls removes the calls that are filed beside the messages' content, and returns them by ID.
func takeToolCalls(messages []record) map[string]record {
	filed := map[string]record{}
	for _, message := range messages {
		var calls []record
		_ = json.Unmarshal(message["toolCalls"], &calls) // most messages have none
		for _, call := range calls {
			var id string
			if json.Unmarshal(call["id"], &id) == nil {
				delete(call, "result")
				filed[id] = call
			}
		}
		delete(message, "toolCalls")
	}
	return filed
}

func callsFor(responses []functionRef, filed map[string]record) json.RawMessage {
	calls := make([]any, len(responses))
	for i, response := range responses {
		if calls[i] = filed[response.ID]; filed[response.ID] == nil { // a refused call is not filed
			calls[i] = object{"id": response.ID, "name": response.Name, "args": object{}}
		}
	}
	return encode(calls)
}

func stoppedResponses(after record, calls []functionRef) record {
	parts := make([]object, len(calls))
	for i, call := range calls {
		parts[i] = object{"functionResponse": object{
			"id": call.ID, "name": call.Name, "response": object{"error": "The turn was stopped, and the outcome of this call is unknown."},
		}}
	}
	return derive(after, "stopped", "user", parts)
}

// derive makes a message that belongs with another.
func derive(from record, suffix, kind string, content any) record {
	id := strings.Trim(string(from["id"]), `"`) + "-" + suffix
	return record{"id": encode(id), "timestamp": from["timestamp"], "type": encode(kind), "content": encode(content)}
}

func encode(value any) json.RawMessage {
	encoded, _ := json.Marshal(value) // only strings and decoded JSON come here
	return encoded
}
