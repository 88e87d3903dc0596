package codex

import (
	"slices"
	"strings"
)

// The phases that OpenAI's models give their messages. Other providers give none.
const (
	phaseCommentary  = "commentary"
	phaseFinalAnswer = "final_answer"
	phaseUnknown     = ""
)

// answer picks a turn's answer from the agent's messages. The CLI's own pick is just the last message.
type answer struct {
	// messages are the candidates, in the order that they came.
	messages []message
	// response is the number of the model's current response.
	response int
}

type message struct {
	text  string
	phase string
	// response is the number of the response that the message came in.
	response int
	// isAside marks a question or a warning that the agent sent with a tool, while it worked on.
	isAside bool
	// isDraft marks an answer in a response that broke off.
	isDraft bool
	// cut says that the text was too long to be read whole.
	cut bool
}

// isReplacedBy reports whether a later message repeats this one, or answers anew where this one may not have been final.
func (m message) isReplacedBy(later message) bool {
	isProvisional := m.isDraft || m.phase == phaseUnknown
	return later.text == m.text || isProvisional && !later.isAside && later.response > m.response
}

func (a *answer) add(m message) {
	if m.phase != phaseCommentary && strings.TrimSpace(m.text) != "" {
		m.response = a.response
		a.messages = append(a.messages, m)
	}
}

// endResponse is called when a response of the model has come to its end.
func (a *answer) endResponse() { a.response++ }

// breakResponse is called when a response has broken off. Any answer in it becomes a draft.
func (a *answer) breakResponse() {
	for i, m := range a.messages {
		if m.response == a.response && !m.isAside && (m.phase == phaseFinalAnswer || m.phase == phaseUnknown) {
			a.messages[i].isDraft = true
		}
	}
	a.response++
}

// onToolCall drops the messages of unknown phase, since the call shows that they were commentary.
func (a *answer) onToolCall() {
	a.messages = slices.DeleteFunc(a.messages, func(m message) bool { return m.phase == phaseUnknown })
}

// standing returns the messages that no later one has replaced.
func (a *answer) standing() []message {
	var standing []message
	for i, m := range a.messages {
		if !slices.ContainsFunc(a.messages[i+1:], m.isReplacedBy) {
			standing = append(standing, m)
		}
	}
	return standing
}

// allMessages returns the answer, and whether a part of it was too long to be read whole.
func (a *answer) allMessages() (string, bool) {
	var texts []string
	cut := false
	for _, m := range a.standing() {
		texts = append(texts, m.text)
		cut = cut || m.cut
	}
	return strings.Join(texts, "\n\n"), cut
}

// lastMessage is allMessages for an answer that must meet a schema, and so is one message.
func (a *answer) lastMessage() (string, bool) {
	if len(a.messages) == 0 {
		return "", false
	}
	last := a.messages[len(a.messages)-1]
	return last.text, last.cut
}
