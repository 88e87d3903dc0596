package chaos_test

import (
	"slices"
	"strings"
	"testing"
)

// without-fencing.sh and without-holds.sh look for the words with which the errors in this package begin.

// checkPromises holds what the clients of a stopped load were told against what the CLIs ran, and against the store as it is now.
func checkPromises(t *testing.T, d *deployment, l *load) {
	attempts := d.journal.runs()
	repeated := 0
	for mark, ran := range attempts {
		repeated += len(ran) - 1
		checkRepeatsWereWarned(t, d.witness, mark, ran)
	}
	t.Logf("%d steps ran, and there were %d repeats of a step that was cut off", len(attempts), repeated)

	for _, c := range l.conversations {
		checkNothingForgotten(t, c)
		checkLog(t, c)
		for _, turn := range c.turns {
			checkRan(t, d.witness, turn, attempts)
			now := l.outcome(turn.jobID)
			if now.State != turn.result.State || now.RawError != turn.result.RawError {
				t.Errorf("two outcomes: %s was %+v, and is %+v", turn.note, turn.result, now)
			}
		}
	}
}

// checkRepeatsWereWarned sees that each attempt but the oldest ran the step once, after it was told that the step may have run.
func checkRepeatsWereWarned(t *testing.T, w *witness, mark string, attempts []string) {
	attempts = slices.Sorted(slices.Values(attempts))
	for i := 1; i < len(attempts); i++ {
		if attempts[i] == attempts[i-1] || !w.wasWarned(run{mark: mark, attempt: attempts[i]}) {
			t.Errorf("run twice: %s ran in the attempts %v, and %s was not told of it", mark, attempts, attempts[i])
		}
	}
}

// checkRan sees that a completed turn reached the model, and took each of its steps.
func checkRan(t *testing.T, w *witness, turn turn, attempts map[string][]string) {
	if turn.result.State != "completed" {
		return
	}
	if !w.wasAsked(turn.note) {
		t.Errorf("lost step: %s completed without the model", turn.note)
	}
	for step := range turn.steps {
		if len(attempts[turn.mark(step)]) == 0 {
			t.Errorf("lost step: %s never ran", turn.mark(step))
		}
	}
}

// checkNothingForgotten sees that each completed turn of a conversation recalled its own note and all saved ones.
func checkNothingForgotten(t *testing.T, c conversation) {
	if c.isOneShot {
		return
	}
	var saved []string
	for _, turn := range c.turns {
		if turn.result.State != "completed" {
			continue
		}
		isMissing := func(note string) bool { return !strings.Contains(turn.result.Output, note) }
		if slices.ContainsFunc(saved, isMissing) || isMissing(turn.note) {
			t.Errorf("forgotten: %s comes after %v, and answered %q", turn.note, saved, turn.result.Output)
		}
		if isSaved(turn.result) {
			saved = append(saved, turn.note)
		}
	}
}

// checkLog sees that the workspace has the mark of each step that wrote to it, once and in order.
// Those of a turn that was not saved may be missing.
func checkLog(t *testing.T, c conversation) {
	var want []string
	for _, turn := range c.turns {
		for _, mark := range turn.logged {
			if isSaved(turn.result) || slices.Contains(c.log, mark) {
				want = append(want, mark)
			}
		}
	}
	switch {
	case len(c.log) > len(want):
		t.Errorf("run twice: %s has the log %v, want %v", c.id, c.log, want)
	case !slices.Equal(c.log, want):
		t.Errorf("lost step: %s has the log %v, want %v", c.id, c.log, want)
	}
}
