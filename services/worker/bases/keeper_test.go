package bases

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/workertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const largeSize = 300 << 10

// fixture plays the broker and the remote. Each commit has the same large file, and a small one with the commit's name.
type fixture struct {
	workertest.Registry
	t      *testing.T
	blobs  *blobtest.Memory
	keeper *Keeper
	// submodules and skipped are those of the next checkout. beforeCheckOut, if set, may hold that up or fail it.
	submodules     []git.Submodule
	skipped        []string
	beforeCheckOut func(context.Context) error
	checkOuts      int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, blobs: blobtest.NewMemory()}
	f.keeper = NewKeeper(t.TempDir(), f.blobs, busyWorker(0))
	return f
}

func (f *fixture) describe(head git.Head) git.Checkout {
	checkout := git.Checkout{Head: head, Key: head.Commit, StartsFrom: "main", Submodules: f.submodules}
	if head.IsDefault {
		checkout.Lineage = "main"
	}
	return checkout
}

func (f *fixture) CheckOut(ctx context.Context, head git.Head, place git.Place) (git.Checkout, error) {
	if f.beforeCheckOut != nil {
		if err := f.beforeCheckOut(ctx); err != nil {
			return git.Checkout{}, err
		}
	}
	f.checkOuts++
	testenv.Write(f.t, filepath.Join(place.Work, "large"), string(blobtest.Noise(largeSize)))
	checkout, _, err := f.Move(ctx, git.Checkout{Skipped: f.skipped}, head, place)
	return checkout, err
}

func (f *fixture) Move(_ context.Context, from git.Checkout, head git.Head, place git.Place) (git.Checkout, []string, error) {
	testenv.Write(f.t, filepath.Join(place.Work, "commit"), head.Commit)
	moved := f.describe(head)
	moved.Skipped = from.Skipped
	moved.Key += strings.Join(from.Skipped, "")
	return moved, nil, nil
}

func (f *fixture) WriteObjects(_ context.Context, checkout git.Checkout, _ *job.Base, dir string) error {
	testenv.Write(f.t, filepath.Join(dir, "pack", checkout.Head.Commit), "objects")
	return nil
}

func (f *fixture) start(head git.Head) *Pending {
	pending := f.keeper.Start(f.t.Context(), f, f, []git.Checkout{f.describe(head)})
	f.t.Cleanup(pending.Close)
	return pending
}

func (f *fixture) hold(head git.Head) job.Base {
	f.t.Helper()
	held, err := f.start(head).Wait(f.t.Context())
	testenv.Must(f.t, err)
	return held[0]
}

// packs returns the names of the git packs that a restore of the base gets.
func (f *fixture) packs(base job.Base) []string {
	history := f.t.TempDir()
	testenv.Must(f.t, RestoreObjects(f.t.Context(), f.blobs, base, history))
	entries, err := os.ReadDir(filepath.Join(history, "pack"))
	testenv.Must(f.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func onMain(commit string) git.Head { return git.Head{Commit: commit, IsDefault: true} }

func TestJobsThatComeAtOnceStoreABaseOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.keeper = NewKeeper(t.TempDir(), f.blobs, busyWorker(time.Hour)) // None gets ahead until all have looked for the base.
		var all []*Pending
		for range 8 {
			all = append(all, f.start(onMain("one")))
		}
		synctest.Wait()
		for _, pending := range all {
			held, err := pending.Wait(t.Context())
			if err != nil || !held[0].IsStored() {
				t.Fatalf("Wait = %+v, %v", held, err)
			}
		}
		if f.Added() != 1 {
			t.Errorf("the base was stored %d times", f.Added())
		}
	})
}

func TestALaterCommitStoresOnlyItsDifference(t *testing.T) {
	f := newFixture(t)
	first := f.hold(onMain("one"))
	second := f.hold(onMain("two"))
	if added := second.Files.Stored - first.Files.Stored; added <= 0 || added > 2<<10 || len(second.Owners) != 2 {
		t.Errorf("the second base added %d bytes, and has the owners %q", added, second.Owners)
	}
	if got := f.packs(second); !slices.Equal(got, []string{"one", "two"}) || f.checkOuts != 1 {
		t.Errorf("the second base has the packs %q, after %d checkouts", got, f.checkOuts)
	}
}

func TestAChainOfBasesBeginsAnewBeforeItIsLong(t *testing.T) {
	f := newFixture(t)
	long := f.hold(onMain("long"))
	long.Objects.Packs = maxChainLength
	_, err := f.AddBase(t.Context(), long, "main")
	testenv.Must(t, err)
	next := f.hold(onMain("next"))
	testenv.Must(t, f.blobs.Delete(t.Context(), long.Owners[0]))
	if err := Verify(t.Context(), f.blobs, next); err != nil || len(next.Owners) != 1 {
		t.Errorf("the next base has the owners %q, and without the earlier one's blobs: %v", next.Owners, err)
	}
}

func TestABaseHasNoObjectsOfASubmoduleThatItLacks(t *testing.T) {
	f := newFixture(t)
	f.submodules = []git.Submodule{{Address: "https://example.com/private", Path: "lib"}}
	f.hold(onMain("with"))
	f.submodules = nil
	if got := f.packs(f.hold(onMain("without"))); !slices.Equal(got, []string{"without"}) {
		t.Errorf("the base has the packs %q", got)
	}
}

func TestADamagedBaseIsWithdrawnAndNotGoneOnFrom(t *testing.T) {
	f := newFixture(t)
	damaged := f.hold(onMain("one"))
	testenv.Must(t, f.blobs.Delete(t.Context(), damaged.Owners[0]))
	f.keeper = NewKeeper(t.TempDir(), f.blobs, busyWorker(0))
	testenv.Must(t, Verify(t.Context(), f.blobs, f.hold(onMain("two"))))
	if _, found, _ := f.HoldBase(t.Context(), "one"); found {
		t.Error("the damaged base can still be found")
	}
}

func TestOnlyTheDefaultBranchKeepsItsCheckout(t *testing.T) {
	f := newFixture(t)
	checkouts := f.keeper.Checkouts()
	f.hold(git.Head{Commit: "chosen"})
	if left := checkouts.Entries(); len(left) != 0 {
		t.Fatalf("a chosen ref has left %q", left)
	}
	f.hold(onMain("one"))
	if !checkouts.Remove(checkouts.Entries()[0]) || len(checkouts.Entries()) != 0 {
		t.Fatal("the default branch's checkout cannot be removed")
	}
	testenv.Must(t, Verify(t.Context(), f.blobs, f.hold(onMain("two"))))
	if f.checkOuts != 3 {
		t.Errorf("there were %d checkouts, want one more after the removal", f.checkOuts)
	}
}

func TestAnotherJobTakesOverFromOneThatWasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.beforeCheckOut = func(ctx context.Context) error {
			f.beforeCheckOut = nil
			<-ctx.Done()
			return ctx.Err()
		}
		stuck := f.start(onMain("one"))
		synctest.Wait()
		second := f.start(onMain("one"))
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := stuck.Wait(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Wait = %v, want the deadline's error", err)
		}
		stuck.Close()
		if held, err := second.Wait(t.Context()); err != nil || !held[0].IsStored() {
			t.Errorf("the second job got %+v, %v", held, err)
		}
	})
}

func TestWhatFailsEarlyInATurnIsTriedAgainAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.beforeCheckOut = func(context.Context) error { return errors.New("the disk is full") }
		pending := f.start(onMain("one"))
		synctest.Wait()
		f.beforeCheckOut = nil
		if held, err := pending.Wait(t.Context()); err != nil || !held[0].IsStored() {
			t.Errorf("Wait = %+v, %v", held, err)
		}
	})
}

func TestWhatOneBaseLackedIsFetchedForTheNext(t *testing.T) {
	f := newFixture(t)
	f.skipped = []string{" without its LFS files"}
	f.hold(onMain("one"))
	f.skipped = nil
	if next := f.hold(onMain("two")); next.Key != "two" {
		t.Errorf("the next base is %q", next.Key)
	}
}
