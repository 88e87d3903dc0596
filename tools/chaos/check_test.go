package chaos_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// without-fencing.sh and without-holds.sh look for the words with which the errors in this package begin.

// checkPromises holds what the clients of a stopped load were told against what the CLIs ran, and against the store as it is now.
// It returns how many turns ended in each way.
func checkPromises(t *testing.T, l *load, promptLog string) map[string]int {
	runs := checkRunOnceAndInOrder(t, promptLog)
	outcomes := map[string]int{}
	for _, turns := range l.conversations {
		checkNothingForgotten(t, turns, runs)
		for _, turn := range turns {
			code, _, _ := strings.Cut(turn.result.RawError, ":")
			outcomes[strings.TrimSpace(turn.result.State+" "+code)]++
			now := l.outcome(turn.jobID)
			if now.State != turn.result.State || now.RawError != turn.result.RawError {
				t.Errorf("two outcomes: %s was %+v, and is %+v", turn.note, turn.result, now)
			}
		}
	}
	return outcomes
}

var notePattern = regexp.MustCompile(`note ((\S+)/\d+)`)

// checkRunOnceAndInOrder returns how often a CLI got each note.
func checkRunOnceAndInOrder(t *testing.T, promptLog string) map[string]int {
	prompts, err := os.ReadFile(promptLog)
	testenv.Must(t, err)
	runs := map[string]int{}
	lastNotes := map[string]string{}
	for _, found := range notePattern.FindAllStringSubmatch(string(prompts), -1) {
		note := found[1]
		contextID := found[2]
		runs[note]++
		if runs[note] > 1 {
			t.Errorf("run twice: %s", note)
		} else if note < lastNotes[contextID] {
			t.Errorf("out of order: %s after %s", note, lastNotes[contextID])
		}
		lastNotes[contextID] = note
	}
	return runs
}

// checkNothingForgotten sees that each completed turn of a conversation really ran, and recalled its own note and all saved ones.
func checkNothingForgotten(t *testing.T, turns []turn, runs map[string]int) {
	var saved []string
	for _, turn := range turns {
		if turn.result.State != "completed" {
			continue
		}
		isMissing := func(note string) bool { return !strings.Contains(turn.result.Output, note) }
		if slices.ContainsFunc(saved, isMissing) || isMissing(turn.note) || runs[turn.note] == 0 {
			t.Errorf("forgotten: %s comes after %v, and answered %q", turn.note, saved, turn.result.Output)
		}
		if turn.result.RawError == "" {
			saved = append(saved, turn.note)
		}
	}
}
