package broker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// This test has real packs, in a real NATS.
func TestEachOfTheLast20TurnsRestoresAfterACompactionAndAfterItsJobIsGone(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.KeepJobs = 0 })
	ctx := t.Context()
	dir := t.TempDir()
	var tree *snapshot.Tree
	var heads []*blob.Ref
	for turn := 1; turn <= 23; turn++ {
		claim := f.mustClaim(f.submit("a", "hi"), warm)
		if turn == 1 || turn == 3 || turn == 10 { // a tree that knows of no earlier save begins a new chain
			tree = &snapshot.Tree{Blobs: f.backend.Blobs, Owner: broker.WorkspaceOwner(claim.Conversation.UID), Anchor: dir, Dir: "."}
		}
		testenv.Write(t, filepath.Join(dir, fmt.Sprint(turn)), "content")
		saved, err := tree.Save(ctx, snapshot.Layers{Chain: claim.Conversation.Checkpoint.Files})
		testenv.Must(t, err)
		heads = append(heads, saved.Chain.Head)
		testenv.Must(t, claim.Finish(ctx, broker.Outcome{State: job.Completed, Checkpoint: &job.Checkpoint{Files: saved.Chain}}))
	}
	testenv.Must(t, f.Sweep(ctx))

	for turn := -1; turn <= 24; turn++ {
		checkpoint, err := f.CheckpointAfter(ctx, address("a"), turn)
		if turn < 4 || turn > 23 {
			if !errors.Is(err, broker.ErrNotFound) {
				t.Errorf("the checkpoint after turn %d gives %v", turn, err)
			}
			continue
		}
		testenv.Must(t, err)
		restored := &snapshot.Tree{Blobs: f.backend.Blobs, Anchor: t.TempDir(), Dir: "."}
		testenv.Must(t, restored.Restore(ctx, snapshot.Layers{Chain: checkpoint.Files}, snapshot.DeleteLeftOut))
		files, err := os.ReadDir(restored.Anchor)
		if err != nil || len(files) != turn {
			t.Errorf("after turn %d there are %d files, with the error %v", turn, len(files), err)
		}
	}
	if _, err := blob.Read(ctx, f.backend.Blobs, heads[1]); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("reading the chain of turn 2 gives %v, so it was not deleted", err)
	}
}

func TestKeepingEarlierTurnsCostsAFollowUpNoRequestAndItsRecordNoRoom(t *testing.T) {
	w := setUpWorld(t)
	first := w.start(message("source"))
	first.mustMount("key", "main")
	first.save().finish()
	w.turn(forkOf("source", "a"))
	counting := &countingStore{Store: w.store}
	w.UseStore(counting)

	for range 30 {
		running := w.start(message("a")).save()
		counting.gets.Store(0)
		counting.commits.Store(0)
		running.finish()
		gets := counting.gets.Load()
		commits := counting.commits.Load()
		if gets != 0 || commits != 1 {
			t.Fatalf("ending a turn took %d reads and %d commits", gets, commits)
		}
	}
	for key, entry := range w.store.entries {
		if len(entry.Value) > 3000 {
			t.Errorf("%s has %d bytes", key, len(entry.Value))
		}
	}
}

func TestWhatOnlyEarlierTurnsHoldCountsUntilItIsDeleted(t *testing.T) {
	w := setUpWorld(t)
	first := w.turn(message("a"))
	w.start(message("a")).compact().finish()
	w.wantCounter("stored/caller", sizeOf(w.written))
	w.idleTurns("a", 18)
	w.settle()
	w.wantStored(w.written)
	w.wantCounter("stored/caller", sizeOf(w.written))

	w.idleTurns("a", 1)
	w.settle()
	w.wantCounter("stored/caller", sizeOf(w.written)-first.Files.Stored)
}

func TestTheCountIsRightThoughATurnEndsWhileTheCollectorWorks(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		w.turn(message("a"))
		w.start(message("a")).compact().finish()
		w.start(forkOf("a", "early")).finish()
		interruptWith(func() {
			w.turn(message("a"))
			w.start(forkOf("a", "fork")).finish()
		})
		w.settle()
		w.interrupt = nil
		w.settle()
		w.wantCounter("stored/caller", sizeOf(w.written))
	})
}

func TestTheCountIsRightThoughAnotherCollectorOvertakesThisOne(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		first := w.turn(message("source"))
		w.start(forkOf("source", "early")).finish()
		w.turn(message("source"))
		w.start(forkOf("source", "late")).finish()
		resetLate := func() {
			w.reset("late")
			w.settle()
		}
		interruptWith(resetLate)
		w.reset("source")
		w.interrupt = nil
		resetLate()
		w.wantCounter("stored/caller", sizeOf(w.neededBy(first)))
	})
}

func TestAConversationThatNeverRestsIsStillTrimmed(t *testing.T) {
	w := setUpWorld(t)
	first := w.turn(message("a"))
	w.start(message("a")).compact().finish()
	w.idleTurns("a", 19)

	var last job.Checkpoint
	for range 2 {
		running := w.start(message("a")).save()
		w.settle()
		last = running.finish()
	}
	w.wantWhole("the conversation", w.neededBy(last))
	if w.exists(first.Files.Head) {
		t.Error("the old chain is still stored")
	}
}

func TestWhatALostTurnStoresIsDeletedAndItsCheckpointIsThatOfTheTurnBefore(t *testing.T) {
	w := setUpWorld(t)
	first := w.turn(message("a"))
	lost := w.start(message("a"))
	w.must(w.TakeBack(w.ctx, lost.Job.ID))
	w.must(w.collect(w.ctx, time.Now().Add(time.Second)))
	late := w.extend(broker.WorkspaceOwner(lost.Conversation.UID), first.Files)
	w.settle()
	w.wantStored(w.neededBy(first))

	checkpoint, err := w.CheckpointAfter(w.ctx, address("a"), 2)
	if err != nil || !checkpoint.Files.Head.Equal(*first.Files.Head) || w.exists(late.Head) {
		t.Errorf("the checkpoint after the lost turn is %+v, with the error %v", checkpoint, err)
	}
}

func TestTheSessionsThatATurnMayGoBackToAreKept(t *testing.T) {
	w := setUpWorld(t)
	running := w.start(message("a")).save()
	owner := broker.TranscriptOwner(running.Conversation.UID)
	running.checkpoint.History.Earlier = []job.SavedSession{{Transcript: w.extend(owner, job.Chain{})}}
	running.checkpoint.History.SetAside = &job.SavedSession{Transcript: w.extend(owner, running.checkpoint.Transcript)}
	running.finish()
	w.start(message("a")).compact().finish()
	w.settle()
	w.wantStored(w.written)
}

func TestNothingOfAConversationIsDeletedWhileOneOfItsChainsCannotBeFollowed(t *testing.T) {
	w := setUpWorld(t)
	first := w.turn(message("a"))
	w.start(message("a")).compact().finish()
	listing, err := w.blobs.List(w.ctx, first.Files.Head.Owner())
	w.must(err)
	rest := slices.DeleteFunc(slices.Clone(w.written), func(ref *blob.Ref) bool { return ref == first.Home.Head })
	w.must(listing.DeleteExcept(w.ctx, rest))

	if err := w.collect(w.ctx, time.Now().Add(time.Second)); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("the collector gives %v", err)
	}
	w.wantStored(rest)
	w.must(w.collect(w.ctx, time.Now().Add(time.Second))) // it does not try again at once
	w.reset("a")
	w.wantNothingLeft()
}

// pausedBlobs refuses to delete, as during a backup.
type pausedBlobs struct{ blob.Store }

func (pausedBlobs) Delete(context.Context, string) error { return blob.ErrDeletionPaused }

func TestAResetDuringABackupSucceedsAndItsBlobsGoAfterwards(t *testing.T) {
	w := setUpWorld(t)
	w.begin("a", "chosen", "")
	long := message("a")
	long.Request.Prompt = job.TextPrompt(string(make([]byte, 10_000)))
	last := w.start(long)
	last.save().finish()
	w.written = append(w.written, last.Job.Request.Prompt[0].Content.Blob)

	w.UseBlobs(pausedBlobs{Store: w.blobs})
	w.reset("a")
	if _, err := w.Job(w.ctx, last.Job.ID); !errors.Is(err, broker.ErrNotFound) {
		t.Errorf("reading the job gives %v", err)
	}
	w.wantStored(w.written)
	w.UseBlobs(w.blobs)
	w.must(w.collect(w.ctx, time.Now().Add(time.Second)))
	w.wantStored()
}

// The collector deletes the packs that it does not know of, so it has to learn of each new field that refers to a blob.
func TestTheCollectorKnowsEachPlaceWhereACheckpointRefersToABlob(t *testing.T) {
	known := []string{
		".Transcript.Head",
		".History.Earlier.Transcript.Head",
		".History.SetAside.Transcript.Head",
		".Bases.Base.Files.Head",
		".Bases.Base.Objects.Head",
		".Files.Head",
		".Home.Head",
		".Attachments.Head",
		".Changes.Head",
		".Applied.Changes", // is an earlier change set, and an apply does without it if it is gone
		".Pushes.Objects",  // lies with the change sets, and is not inherited
	}
	if found := blobFields(reflect.TypeFor[job.Checkpoint](), ""); !slices.Equal(found, known) {
		t.Errorf("a checkpoint refers to blobs in %q, and the collector knows of %q", found, known)
	}
}

func blobFields(of reflect.Type, path string) []string {
	var paths []string
	switch {
	case of == reflect.TypeFor[blob.Ref]():
		return []string{path}
	case of.Kind() == reflect.Pointer, of.Kind() == reflect.Slice, of.Kind() == reflect.Map:
		return blobFields(of.Elem(), path)
	case of.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(of) {
			paths = append(paths, blobFields(field.Type, path+"."+field.Name)...)
		}
	}
	return paths
}
