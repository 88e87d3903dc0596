package broker_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func keepBasesForADay(o *broker.Options) { o.KeepBases = 24 * time.Hour }

// begin runs a conversation's first turn on a base, and returns that base.
func (w *world) begin(id, key, lineage string) job.Base {
	w.t.Helper()
	first := w.start(message(id))
	base := first.mustMount(key, lineage)
	first.finish()
	return base
}

// finds reports whether a new job of that caller finds a base.
func (w *world) finds(caller, key string) bool {
	w.t.Helper()
	task := message(job.NewToken())
	task.Conversation.Caller = caller
	task.Request.Kind = job.KindTask
	started := w.start(task)
	_, found, err := started.HoldBase(w.ctx, key)
	w.must(err)
	started.finish()
	return found
}

func TestASharedBaseIsStoredOnceCostsNoQuotaAndOutlastsItsConversations(t *testing.T) {
	w := setUpWorld(t, keepBasesForADay)
	base := w.begin("a", "key", "main")
	w.begin("b", "key", "main")
	w.wantCounter("stored/caller", 0)
	w.reset("a", "b")
	w.settle()
	w.wantStored(w.needed(base.Files.Head))
	if !w.finds("another", "key") {
		t.Error("another caller does not find the base")
	}
}

func TestABaseGoesOnlyWhenNothingHoldsItOrALaterOne(t *testing.T) {
	w := setUpWorld(t)
	first := w.begin("a", "first", "main")
	second := w.begin("b", "second", "main")
	running := w.start(message("c"))
	_, found, err := running.HoldBase(w.ctx, "first")
	if err != nil || !found || second.Files.Packs != 2 {
		t.Fatalf("found is %v with the error %v, and the second base has %d packs", found, err, second.Files.Packs)
	}

	w.reset("a")
	w.settle()
	w.wantStored(w.needed(second.Files.Head))
	w.reset("b")
	w.settle()
	w.wantStored(w.needed(first.Files.Head))
	running.finish()
	w.reset("c")
	w.wantNothingLeft()
}

func TestABaseThatAJobFindsDuringTheSweepStaysWhole(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		task := message("task")
		task.Request.Kind = job.KindTask
		first := w.start(task)
		first.mustMount("key", "main")
		first.finish()

		late := w.start(message("late"))
		interruptWith(func() { late.mustMount("key", "main") })
		w.settle()
		w.wantWhole("the job", w.neededBy(late.checkpoint))
	})
}

// A job takes a hold on its caller's own base without writing that base's record.
func TestABaseThatAJobFindsDuringTheResetOfItsLastHolderStaysWhole(t *testing.T) {
	atEachStep(t, func(w *world, interruptWith func(func())) {
		w.begin("first", "chosen", "")
		late := w.start(message("late"))
		interruptWith(func() { late.mustMount("chosen", "") })
		w.reset("first")
		w.settle()
		w.wantWhole("the job", w.neededBy(late.checkpoint))
	})
}

func TestOfTwoJobsThatStoreTheSameBaseTheSecondTakesTheFirsts(t *testing.T) {
	w := setUpWorld(t)
	slow := w.start(message("slow"))
	first := w.begin("quick", "key", "main")
	second, err := slow.storeBase(w.ctx, "key", "main")
	w.must(err)
	slow.checkpoint.Bases = []job.Mount{{Base: second}}
	slow.finish()
	w.reset("quick")
	w.settle()
	w.wantStored(w.needed(first.Files.Head))
}

func TestWhatAPausedWorkerStoresOfABaseIsNeverFoundAndIsDeleted(t *testing.T) {
	w := setUpWorld(t, keepBasesForADay)
	paused := w.start(message("a"))
	owner, err := paused.NewBaseOwner(w.ctx)
	w.must(err)
	w.must(w.TakeBack(w.ctx, paused.Job.ID))
	w.must(w.collect(w.ctx, time.Now().Add(time.Second)))
	w.must(w.collect(w.ctx, time.Now().Add(time.Second)))

	_, err = paused.AddBase(w.ctx, job.Base{Key: "key", Files: w.extend(owner, job.Chain{}), Owners: []string{owner}}, "main")
	if !errors.Is(err, broker.ErrFenced) || w.finds("caller", "key") {
		t.Errorf("AddBase gives %v, or the base is found", err)
	}
	w.reset("a")
	w.wantNothingLeft()
}

func TestAChosenRefsBaseIsItsCallersOwn(t *testing.T) {
	w := setUpWorld(t, keepBasesForADay)
	base := w.begin("a", "chosen", "")
	w.begin("b", "chosen", "")
	w.wantCounter("stored/caller", base.Files.Stored)
	if w.finds("another", "chosen") {
		t.Error("another caller finds the base")
	}
	w.reset("a")
	w.wantCounter("stored/caller", base.Files.Stored)
	w.reset("b")
	w.wantCounter("stored/caller", 0)
	w.wantStored()
}

func TestPastItsAllowanceACallersBasesCountAgainstItsQuota(t *testing.T) {
	w := setUpWorld(t, keepBasesForADay, func(o *broker.Options) { o.CallerBytes = 10 })
	first := w.begin("a", "first", "main")
	w.wantCounter("stored/caller", 0)
	second := w.begin("b", "second", "main")
	w.wantCounter("bases/caller", first.Files.Stored)
	w.wantCounter("stored/caller", second.Files.Stored-first.Files.Stored)

	next := message("c")
	next.Request.Prompt = job.TextPrompt("hi")
	_, _, err := w.Submit(w.ctx, next)
	wantCode(t, err, job.QuotaExceeded)
	w.reset("b")
	w.wantCounter("stored/caller", 0)
}

func TestAWithdrawnBaseTakesItsLineageAlongAndStaysForThoseWhoHoldIt(t *testing.T) {
	w := setUpWorld(t, keepBasesForADay)
	w.begin("a", "first", "main")
	damaged := w.begin("b", "second", "main")
	w.begin("c", "third", "main")
	slow := w.start(message("slow"))
	earlier, _, err := slow.HoldLatestBase(w.ctx, "main")
	w.must(err)
	owner, err := slow.NewBaseOwner(w.ctx)
	w.must(err)

	w.must(slow.WithdrawBase(w.ctx, damaged))
	late := job.Base{Key: "fourth", Files: w.extend(owner, earlier.Files), Owners: []string{earlier.Owners[0], owner}}
	_, err = slow.AddBase(w.ctx, late, "main")
	w.must(err)
	slow.finish()
	for _, key := range []string{"first", "second", "third", "fourth"} {
		if w.finds("caller", key) {
			t.Errorf("the %s base is still found", key)
		}
	}
	afresh := w.begin("d", "second", "main")
	w.reset("a", "c")
	w.settle()
	w.wantStored(w.needed(damaged.Files.Head, afresh.Files.Head))
	if afresh.Files.Packs != 1 {
		t.Errorf("the new base has %d packs", afresh.Files.Packs)
	}
}

func TestACheckpointMayHaveOnlyBasesThatAreHeldForIt(t *testing.T) {
	w := setUpWorld(t)
	base := w.begin("a", "key", "main")
	careless := w.start(message("b"))
	careless.checkpoint.Bases = []job.Mount{{Base: base}}
	careless.save().finish()

	ended, err := w.Job(w.ctx, careless.Job.ID)
	w.must(err)
	wantCode(t, ended.Result.Error, job.StoreError)
	if checkpoint := w.conversation("b").Checkpoint; len(checkpoint.Bases) > 0 || checkpoint.Files.Head != nil {
		t.Errorf("the checkpoint is %+v", checkpoint)
	}

	unstored := w.start(message("c"))
	unstored.checkpoint.Bases = []job.Mount{{Base: job.Base{Key: "unstored"}}}
	unstored.finish()
	if len(w.conversation("c").Checkpoint.Bases) != 1 {
		t.Error("a base that is not stored yet was refused")
	}
}

func TestABaseIsAddedOnceThoughCommitsGoUnanswered(t *testing.T) {
	w := setUpWorld(t)
	w.UseStore(&unsureStore{Store: w.store, random: rand.New(rand.NewPCG(3, 4))})
	var bases []job.Base
	for i := range 4 {
		bases = append(bases, w.begin(fmt.Sprint(i), fmt.Sprint(i), "main"))
	}
	w.wantCounter("bases/caller", bases[3].Files.Stored)
	w.wantStored(w.needed(bases[3].Files.Head))
}
