package codex

import (
	"slices"
	"strings"
)

// The phases that OpenAI's models give their messages. Other providers give none.
const (
	commentary  = "commentary"
	finalAnswer = "final_answer"
)

// answer picks a turn's answer from the agent's messages. The CLI's own pick is just the last one.
type answer struct {
	messages []message
	// response numbers the model's responses.
	response int
}

type message struct {
	text, phase string
	response    int
	// isAside marks a question or a warning that the agent sent with a tool, while it worked on.
	isAside bool
	// isDraft marks an answer in a response that broke off. The retry's answer replaces it.
	isDraft bool
	cut     bool
}

func (a *answer) add(m message) {
	if m.phase != commentary && strings.TrimSpace(m.text) != "" {
		m.response = a.response
		a.messages = append(a.messages, m)
	}
}

// endResponse is called when a response of the model has ended well.
func (a *answer) endResponse() { a.response++ }

// breakResponse is called when one has broken off.
func (a *answer) breakResponse() {
	for i, m := range a.messages {
		if m.response == a.response && !m.isAside && (m.phase == finalAnswer || m.phase == "") {
			a.messages[i].isDraft = true
		}
	}
	a.response++
}

// callTool shows that the messages without a phase so far were commentary.
func (a *answer) callTool() {
	a.messages = slices.DeleteFunc(a.messages, func(m message) bool { return m.phase == "" })
}

// parts returns the messages that make the answer, each text once.
func (a *answer) parts() (parts []message) {
	for i, m := range a.messages {
		isReplaced := slices.ContainsFunc(a.messages[i+1:], func(later message) bool {
			mayBeReplaced := m.isDraft || m.phase == ""
			return later.text == m.text || mayBeReplaced && !later.isAside && later.response > m.response
		})
		if !isReplaced {
			parts = append(parts, m)
		}
	}
	return parts
}

// text returns the answer, and whether a part of it was too long to be read whole. An answer that
// must meet a schema is one message.
func (a *answer) text(hasSchema bool) (text string, cut bool) {
	parts := a.parts()
	if hasSchema {
		parts = parts[max(len(parts)-1, 0):]
	}
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.text
		cut = cut || part.cut
	}
	return strings.Join(texts, "\n\n"), cut
}
