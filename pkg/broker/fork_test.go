package broker_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAForkStoresNothingAndCountsNothing(t *testing.T) {
	w := setUpWorld(t)
	source := w.turn(message("source"))
	written := len(w.written)

	fork := w.start(forkOf("source", "fork"))
	if diff := cmp.Diff(source.Chains(), fork.checkpoint.Chains()); diff != "" || fork.Conversation.Turns != 1 {
		t.Errorf("the fork has had %d turns, and its chains differ by %s", fork.Conversation.Turns, diff)
	}
	w.wantStored(w.written[:written])
	w.wantCounter("stored/caller", sizeOf(w.neededBy(source)))
}

func TestResettingEitherSideOfAForkDeletesWhatOnlyItHeld(t *testing.T) {
	for _, order := range [][]string{{"source", "fork"}, {"fork", "source"}} {
		t.Run(order[0], func(t *testing.T) {
			w := setUpWorld(t)
			atFork := w.turn(message("source"))
			last := map[string]job.Checkpoint{}
			last["fork"] = w.turn(forkOf("source", "fork"))
			last["source"] = w.turn(message("source"))

			w.reset(order[0])
			w.wantStored(w.neededBy(atFork), w.neededBy(last[order[1]]))
			w.wantCounter("stored/caller", sizeOf(w.neededBy(atFork), w.neededBy(last[order[1]])))

			w.reset(order[1])
			w.wantStored()
			w.wantCounter("stored/caller", 0)
			w.wantNothingLeft()
		})
	}
}

func TestAnExpiredSourceLeavesItsForkWhole(t *testing.T) {
	w := setUpWorld(t, func(o *broker.Options) { o.KeepConversations = 1 })
	atFork := w.turn(message("source"))
	fork := w.start(forkOf("source", "fork"))
	w.turn(message("source"))

	w.must(w.Sweep(w.ctx))
	if !w.conversation("source").Expired {
		t.Fatal("the source has not expired")
	}
	w.wantStored(w.neededBy(atFork))
	fork.finish()
}

func TestAForkDuringATurnThatCompactsGoesOnFromTheTurnBefore(t *testing.T) {
	w := setUpWorld(t)
	atFork := w.turn(message("source"))
	running := w.start(message("source")).compact()
	w.start(forkOf("source", "fork")).finish()
	running.finish()
	w.idleTurns("source", 20)
	w.settle()
	w.wantWhole("the fork", w.neededBy(atFork))

	w.reset("source")
	w.wantStored(w.neededBy(atFork))
}

func TestAForkOfAForkOutlivesBothWheneverItIsMade(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		w.turn(message("source"))
		second := w.turn(forkOf("source", "fork"))
		forkAndReset := func() {
			w.start(forkOf("fork", "last")).finish()
			w.reset("fork")
		}
		interruptWith(forkAndReset)
		w.reset("source")
		w.interrupt = nil
		w.settle()
		w.wantWhole("the last fork", w.neededBy(second))
	})
}

func TestAForkTakesOnlyWhatItsAgentCanUse(t *testing.T) {
	w := setUpWorld(t)
	source := w.turn(message("source"))
	otherAgent := forkOf("source", "other")
	otherAgent.Conversation.Agent = "other"
	review := forkOf("source", "review")
	review.Request.Kind = job.KindReview
	other := w.start(otherAgent)
	reviewer := w.start(review)

	w.reset("source")
	w.wantStored(w.needed(source.Files.Head, source.Home.Head, source.Changes.Head))
	if other.Conversation.Turns != 0 || other.checkpoint.Transcript.Head != nil {
		t.Errorf("another agent's fork has had %d turns, and has the transcript %+v", other.Conversation.Turns, other.checkpoint.Transcript)
	}

	other.finish()
	_, err := w.Reset(w.ctx, otherAgent.Conversation)
	w.must(err)
	w.wantStored(w.needed(source.Files.Head, source.Home.Head))
	reviewer.finish()
	w.wantNothingLeft()
}

func TestAForkThatIsToReplaceAConversationHoldsItsSourceWhileItWaits(t *testing.T) {
	for _, begins := range []bool{true, false} {
		t.Run(fmt.Sprint("begins=", begins), func(t *testing.T) {
			w := setUpWorld(t)
			source := w.turn(message("source"))
			old := w.turn(message("target"))
			replacing := forkOf("source", "target")
			replacing.CreateNew = true
			j, _, err := w.Submit(w.ctx, replacing)
			w.must(err)
			w.reset("source")
			w.wantStored(w.neededBy(source), w.neededBy(old))

			left := old
			if begins {
				started, err := w.claim(w.ctx, workFor(j))
				w.must(err)
				left = started.finish()
			} else {
				_, err := w.Kill(w.ctx, j.ID, &job.Error{Code: job.Killed})
				w.must(err)
			}
			w.settle()
			w.wantStored(w.neededBy(left))
			w.wantCounter("stored/caller", sizeOf(w.neededBy(left)))
		})
	}
}

func TestARefusedForkChangesNothing(t *testing.T) {
	w := setUpWorld(t, func(o *broker.Options) { o.CallerConversations = 4 })
	withBase := w.start(message("source"))
	withBase.mustMount("key", "main")
	withBase.save().finish()
	unsaved := w.start(message("unsaved"))
	unsaved.checkpoint.Unsaved = true
	unsaved.finish()
	w.start(message("new"))
	wantRefusal := func(submission broker.Submission, want job.Code) {
		t.Helper()
		before := maps.Clone(w.store.entries)
		_, _, err := w.Submit(w.ctx, submission)
		wantCode(t, err, want)
		if !reflect.DeepEqual(before, w.store.entries) {
			t.Errorf("the refusal %v has changed the store", err)
		}
	}

	wantRefusal(forkOf("missing", "fork"), job.SessionLost)
	wantRefusal(forkOf("unsaved", "fork"), job.StoreError)
	wantRefusal(forkOf("new", "fork"), job.Busy)
	withoutTheRight := forkOf("source", "fork")
	withoutTheRight.Request.Access.Prefixes = []string{"https://example.com/other"}
	wantRefusal(withoutTheRight, job.WorkspaceError)
	w.start(message("fourth"))
	wantRefusal(forkOf("source", "fork"), job.QuotaExceeded)
	if _, _, err := w.Submit(w.ctx, forkOf("source", "unsaved")); !errors.Is(err, broker.ErrForkExists) {
		t.Errorf("a fork under an ID that exists gives %v", err)
	}
}

func TestAForkLetsGoOfAChainOnceNoneOfItsTurnsNeedsIt(t *testing.T) {
	w := setUpWorld(t)
	source := w.turn(message("source"))
	w.turn(forkOf("source", "fork"))
	w.reset("source")
	w.start(message("fork")).compact().finish()
	w.idleTurns("fork", 18)
	w.settle()
	w.wantWhole("the fork's first turn", w.needed(source.Files.Head))

	w.idleTurns("fork", 1)
	w.settle()
	if w.exists(source.Files.Head) {
		t.Error("the source's files are still stored")
	}
	w.wantWhole("the fork", w.neededBy(w.conversation("fork").Checkpoint))
}

func TestALongLineOfForksNamesOnlyTheConversationsThatItNeeds(t *testing.T) {
	w := setUpWorld(t)
	first := w.turn(message("0"))
	for i := range 30 {
		w.start(forkOf(fmt.Sprint(i), fmt.Sprint(i+1))).finish()
		w.settle()
		w.reset(fmt.Sprint(i))
	}
	if from := w.conversation("30").Inherited.From; len(from) > 20 {
		t.Errorf("the last fork names %d conversations", len(from))
	}
	w.wantStored(w.neededBy(first))
}
