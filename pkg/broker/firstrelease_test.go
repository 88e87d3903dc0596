package broker_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

func TestNothingThatAWorkerOfTheFirstReleaseHasToReadGetsANewerFormat(t *testing.T) {
	w := setUpWorld(t)
	w.turn(message("a"))
	running := w.start(message("a"))
	key := "job/" + running.Job.ID
	released := bytes.Replace(w.store.entries[key].Value, []byte(running.Job.FencingToken), []byte(job.NewToken()), 1)
	w.store.entries[key] = store.Entry{Value: released, Version: store.NewVersion()}

	_, _, err := w.Submit(w.ctx, forkOf("a", "fork"))
	wantCode(t, err, job.Busy)
	push := message("a")
	push.Request = job.Request{Kind: job.KindPush, Push: &job.Push{Repo: "app"}}
	_, _, err = w.Submit(w.ctx, push)
	wantCode(t, err, job.Busy)
}

func TestTheFirstReleaseIsNeverToldToPurgeWhatAForkHolds(t *testing.T) {
	w := setUpWorld(t)
	w.turn(message("source"))
	w.turn(forkOf("source", "fork"))
	w.reset("source")
	for key := range w.store.entries {
		if strings.HasPrefix(key, "trash/") {
			t.Errorf("the store has %s", key)
		}
	}
}

func TestWhatTheFirstReleaseLeavesOfAConversationIsDeleted(t *testing.T) {
	w := setUpWorld(t)
	w.turn(message("gone"))
	w.start(message("gone")).compact().finish()
	// That release deletes the records that it knows, and counts only the last checkpoint.
	w.store.counters["stored/caller"] -= w.conversation("gone").Stored()
	for key := range w.store.entries {
		if strings.HasPrefix(key, "context/") || strings.HasPrefix(key, "recent/") || strings.HasPrefix(key, "collect/") {
			delete(w.store.entries, key)
		}
	}
	kept := w.turn(message("kept"))

	w.must(w.DeleteOldRecords(w.ctx))
	w.settle()
	w.wantStored(w.neededBy(kept))
	_, err := w.CheckpointAfter(w.ctx, address("kept"), 1)
	w.must(err)
	w.reset("kept")
	w.wantNothingLeft()
}
