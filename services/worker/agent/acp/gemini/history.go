package gemini

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// history is the conversation that the lines of a transcript add up to. A line is the header, a
// message, or an operator ($set, $patch or $rewindTo) that changes what came before it.
type history struct {
	header record
	// order lists the IDs of the messages in byID.
	order []string
	byID  map[string]record
	// unknown reports a line of a kind that we do not know, so the CLI may see other messages than we do.
	unknown bool
	// torn reports a line that is not JSON. The CLI skips those.
	torn bool
	// patchedHeader reports that an earlier agentshim merged a patch into the header, which hides
	// the header from the CLI.
	patchedHeader bool
}

func readHistory(log []byte) *history {
	h := &history{header: record{}, byID: map[string]record{}}
	for line := range bytes.Lines(log) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var r record
		if json.Unmarshal(line, &r) != nil {
			h.torn = true
			continue
		}
		if known := h.apply(r); !known {
			h.unknown = true
		}
	}
	return h
}

// apply adds one line to the history, and reports whether it understood all of that line.
func (h *history) apply(r record) (known bool) {
	var operand record
	switch {
	case len(r) == 1 && r.text("$rewindTo") != "":
		at := max(slices.Index(h.order, r.text("$rewindTo")), 0) // an unknown ID drops every message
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

// set merges fields into the header. The field "messages" replaces all messages instead.
func (h *history) set(fields record) (known bool) {
	var messages []record
	if fields["messages"] != nil {
		if json.Unmarshal(fields["messages"], &messages) != nil {
			return false
		}
		h.remove(h.order)
	}
	delete(fields, "messages")
	maps.Copy(h.header, fields)
	allKnown := true
	for _, message := range messages {
		if !h.put(message) {
			allKnown = false
		}
	}
	return allKnown
}

// put appends a message, or replaces the earlier one with the same ID in its place.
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

// patch changes, removes and reorders messages. It does nothing if the patch has a field that we do not know.
func (h *history) patch(fields record) (known bool) {
	var patch struct {
		Updates []struct {
			ID      string
			Content json.RawMessage
			// ToolCalls only copy results that other messages hold.
			ToolCalls []struct{ ID, Result any }
		}
		RemoveIDs []string
		OrderIDs  []string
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

// messages returns the conversation, without our replayEnd message.
func (h *history) messages() []record {
	messages := make([]record, 0, len(h.order))
	for _, id := range h.order {
		if id != replayEndID {
			messages = append(messages, h.byID[id])
		}
	}
	return messages
}

// isStub reports whether the transcript certainly holds no conversation. Each start of the CLI leaves such a file.
func (h *history) isStub() bool {
	if h.unknown || h.torn {
		return false
	}
	return !slices.ContainsFunc(h.messages(), func(message record) bool { return !isSessionContext(message) })
}

// repairs returns the lines to append to the transcript, for a CLI that loads a sound one correctly.
func (h *history) repairs() []any {
	if h.unknown {
		return nil
	}
	messages := h.messages()
	repaired := repair(messages)
	if h.patchedHeader || !startsWith(repaired, messages) {
		return h.snapshot(repaired)
	}
	var lines []any
	for _, message := range repaired[len(messages):] {
		lines = append(lines, message)
	}
	return lines
}

// snapshot returns the lines that replace the whole history with these messages.
func (h *history) snapshot(messages []record) []any {
	return []any{h.header, object{"$set": object{"messages": messages}}}
}
