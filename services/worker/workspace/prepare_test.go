package workspace

import (
	"os"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAWorkspaceThatHasCaughtUpIsStoredAsOneThatWasCheckedOutThere(t *testing.T) {
	w := newWorld(t)
	remote := w.addRepository("", someFiles())
	worker := w.newWorker()
	worker.firstTurn(worker.prepare(), "")
	ws := worker.prepare()
	testenv.Git(t, remote, "rm", "-q", "gone")
	testenv.Commit(t, remote, map[string]string{"a": "2\n", "new/file": "1\n"})

	changed, err := ws.CatchUp(t.Context(), worker.job, worker.heads())
	testenv.Must(t, err)
	if !slices.Contains(changed, "new/file") || !slices.Equal(ws.Heads(), worker.heads()) {
		t.Fatalf("the catch-up changed %q, and is at %+v", changed, ws.Heads())
	}
	saved := worker.firstTurn(ws, "echo 2 > dir/same")
	wantChanged(t, saved, "dir/same")

	// With the remote gone, the files can only come from the base.
	testenv.Must(t, os.RemoveAll(remote))
	other := w.newWorker()
	other.wantRestored(other.open(other.dir.NewDir()), saved.Checkpoint, contentsOf(t, ws))
}

func TestAResetLeavesNothingOfTheLastTask(t *testing.T) {
	w := newWorld(t)
	w.addRepository("", someFiles())
	worker := w.newWorker()
	worker.job.OneShot = true
	ws := worker.prepare()
	want := contentsOf(t, ws)
	testenv.Must(t, ws.dir.SetLabel(Label{StoreID: "secret"}))
	for range 2 {
		checkpoint := ws.Adopt(worker.job, job.Checkpoint{})
		watch, err := ws.Watch(t.Context(), worker.job, checkpoint)
		testenv.Must(t, err)
		shell(t, ws, someWork+"; echo secret > dir/new; git config a.b secret; echo secret > ~/file; mkdir -p .git/hooks; "+
			"echo secret > .git/hooks/post-checkout; chmod 500 dir")
		saved, err := watch.SaveChanges(t.Context(), checkpoint, true)
		watch.Close()
		testenv.Must(t, err)
		wantChanged(t, saved, "a", "dir/new", "gone")
		commit := shell(t, ws, "git rev-parse HEAD")
		inShadow := shell(t, ws, "git hash-object dir/new | cut -c3-")

		testenv.Must(t, ws.Reset(t.Context(), worker.job))
		if got := contentsOf(t, ws); got != want || !slices.Equal(ws.Heads(), worker.heads()) {
			t.Fatalf("after the reset, the workspace is at %+v, and is:\n%s\nwant:\n%s", ws.Heads(), got, want)
		}
		if left := shell(t, ws, "grep -rl secret .. || true; find .. -name "+inShadow+" -o -name "+commit[2:]); left != "" {
			t.Fatalf("the reset has left:\n%s", left)
		}
	}
	if w.registry.Added() > 0 {
		t.Error("a task has stored a base")
	}
}
