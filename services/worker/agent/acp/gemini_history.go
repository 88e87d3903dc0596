package acp

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// record is a line of Gemini CLI's transcript, or a part of one. It keeps the fields that we do not read.
type record map[string]json.RawMessage

// text returns a field that is a string, or else "".
func (r record) text(field string) string {
	var text string
	_ = json.Unmarshal(r[field], &text)
	return text
}

// records returns a field that is a list of objects, or else nothing.
func (r record) records(field string) []record {
	var list []record
	_ = json.Unmarshal(r[field], &list)
	return slices.DeleteFunc(list, func(item record) bool { return item == nil })
}

func encode(value any) json.RawMessage {
	encoded, _ := json.Marshal(value) // only strings and decoded JSON come here
	return encoded
}

// history is what the lines of a transcript add up to.
type history struct {
	header record
	order  []string
	byID   map[string]record
	// unknown says that a line is of a kind that we do not know, so the CLI may see other messages.
	unknown bool
	// torn says that a line is not JSON. The CLI passes over those.
	torn bool
	// patchedHeader says that an earlier agentshim merged a patch into the header, which hides the
	// header from the CLI.
	patchedHeader bool
}

func readHistory(log []byte) *history {
	h := &history{header: record{}, byID: map[string]record{}}
	for line := range bytes.Lines(log) {
		var r record
		switch {
		case len(bytes.TrimSpace(line)) == 0:
		case json.Unmarshal(line, &r) != nil:
			h.torn = true
		case !h.apply(r):
			h.unknown = true
		}
	}
	return h
}

// apply reports whether it knows the record.
func (h *history) apply(r record) bool {
	var operand record
	switch {
	case len(r) == 1 && r.text("$rewindTo") != "":
		at := max(slices.Index(h.order, r.text("$rewindTo")), 0) // an unknown ID drops all
		h.remove(h.order[at:])
		return true
	case len(r) == 1 && json.Unmarshal(r["$set"], &operand) == nil:
		return h.set(operand)
	case len(r) == 1 && json.Unmarshal(r["$patch"], &operand) == nil:
		return h.patch(operand)
	case r.text("sessionId") != "" && r.text("projectHash") != "":
		h.patchedHeader = r["$patch"] != nil
		delete(r, "$patch")
		return !hasOperator(r) && h.set(r)
	}
	return h.put(r)
}

func hasOperator(r record) bool {
	for field := range r {
		if strings.HasPrefix(field, "$") {
			return true
		}
	}
	return false
}

func (h *history) set(fields record) (known bool) {
	known = true
	if fields["messages"] != nil {
		var messages []record
		if json.Unmarshal(fields["messages"], &messages) != nil {
			return false
		}
		h.remove(h.order)
		for _, message := range messages {
			known = h.put(message) && known
		}
	}
	delete(fields, "messages")
	maps.Copy(h.header, fields)
	return known
}

// put replaces an earlier message with the same ID, in its place.
func (h *history) put(message record) (known bool) {
	id := message.text("id")
	if id == "" || message.text("type") == "" || hasOperator(message) {
		return false
	}
	if h.byID[id] == nil {
		h.order = append(h.order, id)
	}
	h.byID[id] = message
	return true
}

func (h *history) remove(ids []string) {
	for _, id := range ids {
		delete(h.byID, id)
	}
	h.order = slices.DeleteFunc(h.order, func(id string) bool { return h.byID[id] == nil })
}

func (h *history) patch(fields record) (known bool) {
	var patch struct {
		Updates []struct {
			ID      string
			Content json.RawMessage
			// ToolCalls only copy results that other messages hold.
			ToolCalls []struct{ ID, Result any }
		}
		RemoveIDs, OrderIDs []string
	}
	decoder := json.NewDecoder(bytes.NewReader(encode(fields)))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&patch) != nil {
		return false
	}
	for _, update := range patch.Updates {
		if message := h.byID[update.ID]; message != nil && update.Content != nil {
			message["content"] = update.Content
		}
	}
	h.remove(patch.RemoveIDs)
	// The messages that the new order leaves out come first.
	rank := map[string]int{}
	for i, id := range patch.OrderIDs {
		rank[id] = i + 1
	}
	slices.SortStableFunc(h.order, func(a, b string) int { return rank[a] - rank[b] })
	return true
}

// messages returns the conversation, without our own marker.
func (h *history) messages() []record {
	messages := make([]record, 0, len(h.order))
	for _, id := range h.order {
		if id != replayEndID {
			messages = append(messages, h.byID[id])
		}
	}
	return messages
}

// isStub reports whether the transcript surely holds no conversation. Each start of the CLI leaves one.
func (h *history) isStub() bool {
	return !h.unknown && !h.torn && !slices.ContainsFunc(h.messages(), func(message record) bool {
		return !strings.HasPrefix(contentOf(message).text, sessionContext)
	})
}

// part is a piece of a message, in the terms of Google's API.
type part struct {
	Text                           string
	Thought                        bool
	FunctionCall, FunctionResponse *function
}

type function struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args,omitempty"`
}

// content is what a message or a response holds, thoughts aside.
type content struct {
	text             string
	calls, responses []function
}

func (c *content) add(parts []part) {
	for _, p := range parts {
		switch {
		case p.FunctionCall != nil:
			c.calls = append(c.calls, *p.FunctionCall)
		case p.FunctionResponse != nil:
			c.responses = append(c.responses, *p.FunctionResponse)
		case !p.Thought:
			c.text += p.Text
		}
	}
}

func contentOf(message record) content {
	var parts []part
	if json.Unmarshal(message["content"], &parts) != nil {
		return content{text: message.text("content")}
	}
	var c content
	c.add(parts)
	return c
}

// sessionContext starts the message with which the CLI opens every history.
const sessionContext = "<session_context>"

// isFromUser reports whether a message is a prompt or the results of tools.
func isFromUser(message record) bool {
	return message.text("type") == "user" && !strings.HasPrefix(contentOf(message).text, sessionContext)
}
