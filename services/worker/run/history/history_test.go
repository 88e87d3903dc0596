package history

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

var (
	prompt        = job.TextPrompt("go on")
	refusedAtOnce = Turn{Refused: true}
	refusedLater  = Turn{SessionID: "refused", Refused: true, Responded: true, CalledTool: true}
)

// afterTurns returns a conversation that has kept a turn in a session with each of those IDs.
func afterTurns(sessionIDs ...string) job.Checkpoint {
	var checkpoint job.Checkpoint
	for _, id := range sessionIDs {
		checkpoint = Keep(checkpoint, Turn{SessionID: id, Responded: true, Completed: true}, snapshot.Saved{Bytes: 1})
	}
	return checkpoint
}

func wantSessions(t *testing.T, attempts []Attempt, want ...string) {
	t.Helper()
	var got []string
	for _, attempt := range attempts {
		got = append(got, attempt.From.SessionID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the attempts start from %q, want %q", got, want)
	}
}

func TestEarlierTurnsAreLeftOutOnlyWhenTheyMayBeToBlame(t *testing.T) {
	checkpoint := afterTurns("1", "2", "3", "4", "5")
	wantSessions(t, Attempts(checkpoint, "", prompt), "5")
	checkpoint, _ = Drop(checkpoint, refusedAtOnce, nil)
	wantSessions(t, Attempts(checkpoint, "", prompt), "5", "4", "3", "2")
	wantSessions(t, Attempts(checkpoint, "another model", prompt), "5")
	wantSessions(t, Attempts(checkpoint, "", job.TextPrompt(strings.Repeat("a", maxBlamelessPrompt+1))), "5")
}

func TestAnAcceptedAttemptDropsTheTurnsThatItLacks(t *testing.T) {
	checkpoint, _ := Drop(afterTurns("1", "2", "3", "4"), refusedAtOnce, nil)
	checkpoint, notes := Accept(checkpoint, Attempts(checkpoint, "", prompt)[2])
	wantSessions(t, Attempts(checkpoint, "", prompt), "2", "1")
	if checkpoint.History.UnreportedWork == nil || len(notes) != 1 || !strings.Contains(notes[0], "last 2 turns") {
		t.Errorf("the unreported work is %v, and the notes are %q", checkpoint.History.UnreportedWork, notes)
	}
}

func TestATurnThatWasSetAsideComesBackOrGoesForGood(t *testing.T) {
	checkpoint, _ := KeepAside(afterTurns("1"), refusedLater, job.Chain{}, []string{"b", "a"})
	setAside, ok := SetAsideAttempt(checkpoint)
	without := Attempts(checkpoint, "", prompt)
	if !ok || !checkpoint.History.Rewound || !slices.Equal(without[0].Lost.Files, []string{"a", "b"}) {
		t.Fatalf("the history is %+v", checkpoint.History)
	}
	wantSessions(t, append([]Attempt{setAside}, without...), "refused", "1")

	back, _ := Accept(checkpoint, setAside)
	if back.SessionID != "refused" || back.History.SetAside != nil || back.History.UnreportedWork != nil {
		t.Errorf("with the turn back, the checkpoint is %+v", back)
	}
	gone, notes := Accept(checkpoint, without[0])
	if gone.SessionID != "1" || gone.History.SetAside != nil || !strings.Contains(strings.Join(notes, ""), "for good") {
		t.Errorf("with the turn gone, the checkpoint is %+v and the notes are %q", gone, notes)
	}
}

func TestTheFateOfATurnAndWhetherItIsTriedAgain(t *testing.T) {
	withSetAside := Attempt{WithSetAside: true}
	setAsideWithTool := Turn{Attempt: withSetAside, Refused: true, Responded: true, CalledTool: true}
	for name, test := range map[string]struct {
		setAside *job.SavedSession
		turn     Turn
		fate     Fate
		tryAgain bool
	}{
		"completed":                   {turn: Turn{Responded: true, Completed: true}, fate: Kept},
		"the API is down":             {turn: Turn{}, fate: Kept},
		"down, with turns left out":   {turn: Turn{Attempt: Attempt{TurnsBack: 1}}, fate: Dropped},
		"down, with a turn set aside": {setAside: &job.SavedSession{}, turn: Turn{Attempt: withSetAside}, fate: Dropped},
		"refused at once":             {turn: refusedAtOnce, fate: Dropped, tryAgain: true},
		"refused after some words":    {turn: Turn{Refused: true, Responded: true}, fate: Dropped},
		"the same, for a set-aside":   {turn: Turn{Attempt: withSetAside, Refused: true, Responded: true}, fate: Dropped, tryAgain: true},
		"refused after a tool":        {turn: setAsideWithTool, fate: KeptAside},
		"damaged":                     {turn: Turn{Responded: true, Completed: true, Damaged: true}, fate: Dropped},
		"damaged and refused":         {turn: Turn{Refused: true, Responded: true, CalledTool: true, Damaged: true}, fate: Dropped},
	} {
		checkpoint := job.Checkpoint{History: job.History{SetAside: test.setAside}}
		if fate := FateOf(checkpoint, test.turn); fate != test.fate || test.turn.MayTryAgain() != test.tryAgain {
			t.Errorf("%s: got the fate %d and MayTryAgain=%v", name, fate, test.turn.MayTryAgain())
		}
	}
}

func TestLostWorkAddsUpUntilTheAgentHasBeenTold(t *testing.T) {
	checkpoint, _ := Drop(afterTurns("1"), refusedLater, []string{"b"})
	checkpoint, _ = Drop(checkpoint, refusedLater, []string{"a", "b"})
	checkpoint = Keep(checkpoint, Turn{}, snapshot.Saved{})
	if diff := cmp.Diff(&job.LostWork{Files: []string{"a", "b"}}, checkpoint.History.UnreportedWork); diff != "" {
		t.Fatalf("before a response (-want +got):\n%s", diff)
	}
	checkpoint = Keep(checkpoint, Turn{Responded: true}, snapshot.Saved{})
	if checkpoint.History.UnreportedWork != nil {
		t.Error("the agent would be told again")
	}
}

func TestUnsavedTurnsGoWithADroppedOne(t *testing.T) {
	checkpoint := KeepUnsaved(afterTurns("1"), Turn{SessionID: "1", Responded: true})
	checkpoint, notes := Drop(checkpoint, refusedAtOnce, nil)
	history := checkpoint.History
	if history.TranscriptBehind || history.UnreportedWork == nil || !strings.Contains(strings.Join(notes, ""), "dropped too") {
		t.Errorf("the history is %+v, and the notes are %q", history, notes)
	}
}

func TestAConversationThatWasNeverSavedStartsAfresh(t *testing.T) {
	unsaved := KeepUnsaved(job.Checkpoint{Revision: "1", Unsaved: true}, Turn{SessionID: "lost", Completed: true})
	got := ForgetUnsaved(unsaved, "/project")
	if got.Unsaved || got.Revision == "1" || got.SessionID != "" || got.Answered || got.History.UnreportedWork == nil {
		t.Errorf("the checkpoint is %+v", got)
	}
}
