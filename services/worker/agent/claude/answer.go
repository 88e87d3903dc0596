package claude

import "strings"

// answer puts the main agent's last message together. The CLI's own result holds only the last
// piece of one that took several responses.
type answer struct {
	text strings.Builder
	// cut says that a piece was too long to be read whole.
	cut        bool
	responseID string
	// stopReason is the latest response's. It is empty while that streams, and if it broke off.
	stopReason string
	// continues says that the next response goes on where the last one stopped.
	continues bool
	// interrupted says that the response has had another kind of block since its last text.
	interrupted bool
	hasText     bool
	callsTool   bool
}

// add takes blocks of a response.
func (a *answer) add(r response, cut bool) {
	if r.ID != a.responseID {
		a.begin(r.ID)
	}
	for _, b := range r.Content {
		if b.Type != "text" {
			a.interrupted = true
			a.callsTool = a.callsTool || b.Type == "tool_use"
			continue
		}
		// Blocks that adjoin are one text, which the API may split in mid-sentence.
		if a.interrupted && a.hasText {
			a.text.WriteString("\n\n")
		}
		a.text.WriteString(b.Text)
		a.cut = a.cut || cut
		a.interrupted = false
		a.hasText = true
	}
}

func (a *answer) begin(responseID string) {
	if !a.continues || a.callsTool {
		a.text.Reset()
		a.cut = false
	}
	a.responseID = responseID
	a.continues = false
	a.hasText = false
	a.callsTool = false
}

// prompted takes note of a prompt that the CLI has written. After an unfinished response, that asks for the rest.
func (a *answer) prompted() {
	if a.stopReason == "" || a.isUnfinished() {
		a.continues = true
	}
}

func (a *answer) isUnfinished() bool {
	return a.stopReason == "max_tokens" || a.stopReason == "model_context_window_exceeded" || a.stopReason == "pause_turn"
}

// final returns the answer. What came with a tool call is none, and nor is what was withheld.
func (a *answer) final() string {
	if a.callsTool || a.stopReason == "refusal" {
		return ""
	}
	return a.text.String()
}
