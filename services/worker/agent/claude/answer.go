package claude

import "strings"

// answer puts the main agent's last message together. When a response stops short, the CLI asks
// for the rest in another, and its own result then holds only the last piece.
type answer struct {
	text strings.Builder
	// shortened says that a piece of the text came in a line that was too long to be read whole.
	shortened bool
	// stopReason is that of the latest response. It is empty while that streams, and if it broke off.
	stopReason string
	// continues says that the next response goes on where the last one stopped.
	continues bool
	// afterOtherBlock says that another kind of block has come since the last text.
	afterOtherBlock bool
	// current is the response whose blocks were added last.
	current struct {
		id        string
		hasText   bool
		callsTool bool
	}
}

// add takes the blocks of an "assistant" message.
func (a *answer) add(m *message) {
	if m.Message.ID != a.current.id {
		a.beginResponse(m.Message.ID)
	}
	for _, b := range m.Message.Content {
		if b.Type != "text" {
			a.afterOtherBlock = true
			a.current.callsTool = a.current.callsTool || b.Type == "tool_use"
			continue
		}
		// Text blocks that adjoin are one text, which the API may split in mid-sentence.
		if a.afterOtherBlock && a.current.hasText {
			a.text.WriteString("\n\n")
		}
		a.text.WriteString(b.Text)
		a.shortened = a.shortened || m.cut
		a.afterOtherBlock = false
		a.current.hasText = true
	}
}

// beginResponse drops the text so far, unless the new response continues it.
func (a *answer) beginResponse(id string) {
	if !a.continues || a.current.callsTool {
		a.text.Reset()
		a.shortened = false
	}
	a.continues = false
	a.current.id = id
	a.current.hasText = false
	a.current.callsTool = false
}

// onSyntheticPrompt is called for a prompt that the CLI has written. After an unfinished response, such a prompt asks for the rest.
func (a *answer) onSyntheticPrompt() {
	if a.stopReason == "" || a.stoppedShort() {
		a.continues = true
	}
}

// stoppedShort reports whether the API ended the latest response before the model had finished.
func (a *answer) stoppedShort() bool {
	return a.stopReason == "max_tokens" || a.stopReason == "model_context_window_exceeded" || a.stopReason == "pause_turn"
}

// final returns the answer. Text that came with a tool call is no answer, and nor is the start of a response that was withheld.
func (a *answer) final() string {
	if a.current.callsTool || a.stopReason == "refusal" {
		return ""
	}
	return a.text.String()
}

// isCut reports whether some of the final answer is missing.
func (a *answer) isCut() bool { return a.shortened || a.stoppedShort() }
