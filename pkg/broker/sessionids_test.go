package broker_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

const sessionID = "64ed4e9b-f049-4cdf-8db5-bc15f3095141"

// named is a message whose caller has chosen the conversation's ID.
func named(conversationID string) broker.Submission {
	s := submission(conversationID, "hello")
	s.Idempotency.NamesConversation = true
	return s
}

// answer runs a turn that leaves a session with that ID.
func (f *fixture) answer(s broker.Submission, sessionID string) *job.Job {
	f.t.Helper()
	j, _, err := f.Submit(f.t.Context(), s)
	testenv.Must(f.t, err)
	outcome := broker.Outcome{State: job.Completed, Checkpoint: &job.Checkpoint{Revision: job.NewToken(), SessionID: sessionID}}
	testenv.Must(f.t, f.mustClaim(j, warm).Finish(f.t.Context(), outcome))
	return f.wantState(j, job.Completed)
}

func (f *fixture) wantSessionIDRefused(s broker.Submission, remedy string) {
	f.t.Helper()
	_, _, err := f.Submit(f.t.Context(), s)
	if !errors.Is(err, broker.ErrSessionID) || !strings.Contains(err.Error(), remedy) {
		f.t.Fatalf("Submit(%s) = %v, want a refusal with %q", s.Conversation.ID, err, remedy)
	}
}

func (f *fixture) sessionKeys() []string {
	keys, err := f.store.Keys(f.t.Context(), "session-id/", store.End("session-id/"), 100)
	testenv.Must(f.t, err)
	return keys
}

func TestASessionsIDBeginsNoConversationUnlessThatIsAskedFor(t *testing.T) {
	f := setUp(t)
	f.answer(named("fix"), sessionID)
	f.wantSessionIDRefused(named(sessionID), `your conversation "fix" with agent`)
	f.wantSessionIDRefused(named(strings.ToUpper(sessionID)), `"fix"`)
	otherAgent := named(sessionID)
	otherAgent.Conversation.Agent = "other"
	f.wantSessionIDRefused(otherAgent, `"fix"`)

	otherCaller := named(sessionID)
	otherCaller.Conversation.Caller = "stranger"
	f.answer(otherCaller, "their-session")
	anew := named(sessionID)
	anew.CreateNew = true
	f.answer(anew, "second-session")
	f.answer(named(sessionID), "second-session")
}

func TestANativeSessionsIDIsRefusedOnlyIfNoConversationHasIt(t *testing.T) {
	f := setUp(t)
	native := named(sessionID)
	native.NativeAgent = "claude"
	f.wantSessionIDRefused(native, "agentshim sessions import "+sessionID)
	f.answer(named(sessionID), "other")
	f.answer(native, "other")
}

func TestOnlyTheFirstTurnUnderAChosenUUIDSaysThatItBeganAConversation(t *testing.T) {
	f := setUp(t)
	saysSo := func(j *job.Job) bool {
		return strings.Contains(strings.Join(j.Result.Notes, " "), "a new one was begun")
	}
	if !saysSo(f.answer(named(sessionID), "a")) {
		t.Error("the first turn under an unknown UUID has no note")
	}
	for name, s := range map[string]broker.Submission{
		"a second turn":        named(sessionID),
		"a plain name":         named("fix"),
		"an ID that we choose": submission("11111111-f049-4cdf-8db5-bc15f3095141", "hello"),
	} {
		if saysSo(f.answer(s, "a")) {
			t.Errorf("%s has the note", name)
		}
	}
}

func TestTheSweepMendsTheIndexOfSessionIDsAfterTheFirstRelease(t *testing.T) {
	f := setUp(t)
	gone := f.answer(named("gone"), "old-session")
	stale := f.sessionKeys()
	_, err := f.Reset(t.Context(), gone.Conversation)
	testenv.Must(t, err)
	f.answer(named("fix"), sessionID)
	missing := f.sessionKeys()
	testenv.Must(t, f.store.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{stale[0]: nil}, Delete: missing}))
	testenv.Must(t, f.CheckNotSessionID(t.Context(), "caller", "old-session"))

	testenv.Must(t, f.DeleteOldRecords(t.Context()))
	f.wantSessionIDRefused(named(sessionID), `"fix"`)
	if keys := f.sessionKeys(); len(keys) != 1 {
		t.Errorf("the index has %q, want one key", keys)
	}
}
