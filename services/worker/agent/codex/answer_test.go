package codex

import (
	"testing"
)

func TestAnAnswerFromABrokenResponseStandsOnlyUntilAnotherComes(t *testing.T) {
	var a answer
	a.add(message{text: "first try", phase: phaseFinalAnswer})
	a.breakResponse()
	if got, _ := a.allMessages(); got != "first try" {
		t.Errorf("the answer is %q, want the first try", got)
	}
	a.add(message{text: "second try", phase: phaseFinalAnswer})
	if got, _ := a.allMessages(); got != "second try" {
		t.Errorf("the answer is %q, want the second try", got)
	}
}

func TestTheAnswerLeavesOutCommentaryAndRepeats(t *testing.T) {
	var a answer
	a.add(message{text: "I will look.", phase: phaseUnknown})
	a.add(message{text: "Mind the lock.", phase: phaseFinalAnswer, isAside: true})
	a.onToolCall()
	a.endResponse()
	a.add(message{text: "Nearly there.", phase: phaseCommentary})
	a.add(message{text: "Done.", phase: phaseFinalAnswer})
	a.add(message{text: "Done.", phase: phaseFinalAnswer})
	if got, _ := a.allMessages(); got != "Mind the lock.\n\nDone." {
		t.Errorf("the answer is %q, want the aside and the final message", got)
	}
	if got, _ := a.lastMessage(); got != "Done." {
		t.Errorf("the answer for a schema is %q, want only the final message", got)
	}
}
