package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/bases"
)

const someWork = "git checkout -qb mine; git branch -qD main; echo 2 > a; git commit -qam mine; rm gone; echo new > dir/new"

func someFiles() map[string]string {
	return map[string]string{"a": "1\n", "gone": "1\n", "dir/same": "1\n"}
}

func wantChanged(t *testing.T, saved Saved, want ...string) {
	t.Helper()
	if saved.Changes == nil || !slices.Equal(saved.Changes.Files, want) {
		t.Errorf("the turn's changes are %+v, want the files %q", saved.Changes, want)
	}
}

func TestEachWayToRestoreGivesTheSameWorkspace(t *testing.T) {
	w := newWorld(t)
	remote := w.addRepository("", someFiles())
	first := w.newWorker()
	stale := first.prepare()
	atBase := first.prepare()
	early := first.firstTurn(stale, "echo early > early")

	second := w.newWorker()
	source := second.open(second.dir.NewDir())
	second.wantRestored(source, early.Checkpoint, contentsOf(t, stale))
	checkpoint := second.turn(source, early.Checkpoint, someWork+"; rm early").Checkpoint
	want := contentsOf(t, source)

	testenv.Commit(t, remote, map[string]string{"a": "later\n", "later": "1\n"})
	ahead := first.prepare()
	restoreAndGoOn := func(worker *testWorker, ws *Workspace) {
		t.Helper()
		worker.wantRestored(ws, checkpoint, want)
		wantChanged(t, worker.turn(ws, checkpoint, "echo next > dir/same; git fsck"), "dir/same")
	}
	for _, prepared := range []*Workspace{atBase, ahead} {
		untouched := filepath.Join(prepared.Path(), "dir", "same")
		before, _ := os.Stat(untouched)
		restoreAndGoOn(first, prepared)
		if after, _ := os.Stat(untouched); !os.SameFile(before, after) || prepared.Heads() != nil {
			t.Error("a prepared workspace was checked out again, or still counts as unused")
		}
	}
	restoreAndGoOn(first, first.open(stale.dir))
	testenv.Must(t, os.RemoveAll(remote))
	third := w.newWorker()
	restoreAndGoOn(third, third.open(third.dir.NewDir()))
	if len(first.notes)+len(second.notes) > 0 {
		t.Errorf("restores with the whole history gave the notes %q and %q", first.notes, second.notes)
	}
}

func TestAWorkerWhoseHistoryIsOlderThanTheConversationLosesNoBranch(t *testing.T) {
	w := newWorld(t)
	remote := w.addRepository("", someFiles())
	behind := w.newWorker()
	prepared := behind.prepare()
	testenv.Git(t, remote, "checkout", "-qb", "feature")
	testenv.Commit(t, remote, map[string]string{"feature": "1\n"})
	testenv.Git(t, remote, "checkout", "-q", "main")
	first := w.newWorker()
	checkpoint := first.firstTurn(first.prepare(), "").Checkpoint

	testenv.Must(t, prepared.Restore(t.Context(), behind.job, checkpoint))
	shell(t, prepared, "git show origin/feature:feature")
}

func TestSeveralRepositoriesAreRestoredAlsoIfOneHasNoCommit(t *testing.T) {
	w := newWorld(t)
	w.addRepository("app", someFiles())
	w.addRepository("new", nil)
	first := w.newWorker()
	ws := first.prepare()
	saved := first.firstTurn(ws, "echo 2 > app/a; echo 1 > new/b; git -C new add b; git -C new commit -qm first")
	wantChanged(t, saved, "app/a", "new/b")
	if first.job.NeedsCheckout(saved.Checkpoint) {
		t.Error("the next turn would check the repositories out again")
	}
	second := w.newWorker()
	second.wantRestored(second.open(second.dir.NewDir()), saved.Checkpoint, contentsOf(t, ws))
	testenv.Must(t, os.RemoveAll(w.remotes))
	third := w.newWorker()
	third.wantRestored(third.open(third.dir.NewDir()), saved.Checkpoint, contentsOf(t, ws))
}

func TestABaseThatCouldNotBeStoredIsStoredByTheNextTurn(t *testing.T) {
	w := newWorld(t)
	w.addRepository("", someFiles())
	worker := w.newWorker()
	ws := worker.prepare()
	w.registry.broken.Store(true)
	unsaved, err := worker.tryTurn(ws, ws.Adopt(worker.job, job.Checkpoint{}), someWork)
	if err == nil || unsaved.Checkpoint.Files.Head != nil {
		t.Fatalf("without its base, the turn was saved as %+v, with the error %v", unsaved.Checkpoint.Files, err)
	}
	wantChanged(t, unsaved, "a", "dir/new", "gone")
	w.registry.broken.Store(false)

	// If the worker is lost, the conversation goes on from a fresh checkout, and the agent is told.
	other := w.newWorker()
	forgotten := unsaved.Checkpoint
	forgotten.Unsaved = false
	fresh := other.open(other.dir.NewDir())
	other.wantRestored(fresh, forgotten, contentsOf(t, other.prepare()))
	if notices := strings.Join(fresh.Notices(), " "); !strings.Contains(notices, "were lost") {
		t.Errorf("the agent is told %q", notices)
	}

	// If it is only restarted, it knows nothing of the checkout, and still saves the work.
	restarted := worker.open(ws.dir)
	restarted.KeepUnsaved(t.Context(), unsaved.Checkpoint)
	saved := worker.turn(restarted, unsaved.Checkpoint, "")
	other.wantRestored(other.open(other.dir.NewDir()), saved.Checkpoint, contentsOf(t, ws))
}

func TestAConversationOfTheFirstReleaseGoesOnWithoutABase(t *testing.T) {
	w := newWorld(t)
	remote := w.addRepository("", someFiles())
	first := w.newWorker()
	ws := first.open(first.dir.NewDir())
	testenv.Must(t, ws.dir.Create())
	shell(t, ws, "git clone -q --no-hardlinks "+remote+" .")
	cloned := job.Checkpoint{BaseCommit: testenv.Git(t, remote, "rev-parse", "HEAD"), SetUpIgnored: true}
	saved := first.turn(ws, cloned, someWork)

	second := w.newWorker()
	moved := second.prepare()
	if moved.CanRestore(saved.Checkpoint) || second.job.NeedsCheckout(saved.Checkpoint) {
		t.Error("the conversation would get a checkout")
	}
	moved = second.open(second.dir.NewDir())
	second.wantRestored(moved, saved.Checkpoint, contentsOf(t, ws))
	saved = second.turn(moved, saved.Checkpoint, "echo 3 > a")
	wantChanged(t, saved, "a")
	if len(saved.Checkpoint.Bases)+w.registry.Added() > 0 {
		t.Error("the conversation was given a base")
	}
}

func TestTheFilesOfAFirstTurnThatWasLostAreNotKept(t *testing.T) {
	worker := newWorld(t).newWorker()
	ws := worker.open(worker.dir.NewDir())
	testenv.Write(t, filepath.Join(ws.Path(), "half-done"), "")
	worker.wantRestored(ws, job.Checkpoint{}, ".")
}

func TestADamagedBaseIsStoredAgainForNewConversations(t *testing.T) {
	w := newWorld(t)
	w.addRepository("", someFiles())
	worker := w.newWorker()
	damaged := worker.firstTurn(worker.prepare(), "").Checkpoint.Bases[0].Base
	testenv.Must(t, w.blobs.Delete(t.Context(), damaged.Owners[0]))

	ws := worker.prepare()
	unsaved, err := worker.tryTurn(ws, ws.Adopt(worker.job, job.Checkpoint{}), someWork)
	if !errors.Is(err, blob.ErrDamaged) {
		t.Fatalf("a save on the damaged base gave %v", err)
	}
	saved := worker.turn(ws, unsaved.Checkpoint, "")
	testenv.Must(t, bases.Verify(t.Context(), w.blobs, saved.Checkpoint.Bases[0].Base))
	worker.wantRestored(worker.open(worker.dir.NewDir()), saved.Checkpoint, contentsOf(t, ws))
}
