package events

import (
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// answerText collects what the agent says, up to maxBytes, with a blank line between its messages.
type answerText struct {
	maxBytes int

	text strings.Builder
	// lastStart is where the last message starts in text.
	lastStart int
	// messageEnded says that the next text begins a new message.
	messageEnded bool
	overflowed   bool
}

func (a *answerText) add(text string) {
	if a.overflowed || text == "" {
		return
	}
	if a.messageEnded && a.text.Len() > 0 {
		a.text.WriteString("\n\n")
		a.lastStart = a.text.Len()
	}
	kept := job.CutBytes(text, max(a.maxBytes-a.text.Len(), 0))
	a.text.WriteString(kept)
	a.messageEnded = false
	a.overflowed = len(kept) < len(text)
}

func (a *answerText) endMessage() { a.messageEnded = true }

func (a *answerText) all() string { return a.text.String() }

func (a *answerText) lastMessage() string { return a.all()[a.lastStart:] }
