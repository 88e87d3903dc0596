package workspace

import (
	"os"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestAFileFromAnUnsavedTurnLeavesTheDiffWhenItIsDeleted(t *testing.T) {
	w := newWorld(t)
	w.addRepository("", someFiles())
	worker := w.newWorker()
	ws := worker.prepare()
	stored := worker.firstTurn(ws, "echo 2 > a").Checkpoint
	// These are the changes of a turn whose files could not be stored.
	watch, err := ws.Watch(t.Context(), worker.job, stored)
	testenv.Must(t, err)
	shell(t, ws, "echo 1 > large")
	unsaved, err := watch.SaveChanges(t.Context(), stored, true)
	watch.Close()
	testenv.Must(t, err)
	wantChanged(t, unsaved, "large")
	unsaved.Checkpoint.Unsaved = true

	wantChanged(t, worker.turn(ws, unsaved.Checkpoint, "rm large"), "large")
}

func TestARepositoryThatWasAwayForATurnIsListedAgain(t *testing.T) {
	w := newWorld(t)
	w.addRepository("app", map[string]string{"a": "1\n", "gone": "1\n"})
	worker := w.newWorker()
	ws := worker.prepare()
	saved := worker.firstTurn(ws, "echo 2 > app/a")
	saved = worker.turn(ws, saved.Checkpoint, "mv app away; rm away/gone")
	wantChanged(t, worker.turn(ws, saved.Checkpoint, "mv away app"), "app/a", "away/a")
}

func TestAMovedRepositoryKeepsItsOwnWorkWithoutTheRemote(t *testing.T) {
	w := newWorld(t)
	remote := w.addRepository("app", someFiles())
	testenv.Commit(t, remote, map[string]string{"a": "base\n"})
	first := w.newWorker()
	ws := first.prepare()
	saved := first.firstTurn(ws, "echo 2 > app/a")
	saved = first.turn(ws, saved.Checkpoint, "mv app moved; cd moved; git checkout -q HEAD^ -- a; git commit -qm mine; git tag mine")
	testenv.Must(t, os.RemoveAll(remote))

	second := w.newWorker()
	restored := second.open(second.dir.NewDir())
	testenv.Must(t, restored.Restore(t.Context(), second.job, saved.Checkpoint))
	if got := shell(t, restored, "git -C moved show mine:a"); got != "1" {
		t.Errorf("the tag's file holds %q", got)
	}
}

func TestACommitInATrackedLinkedWorkTreeMovesItsPointer(t *testing.T) {
	w := newWorld(t)
	w.addRepository("", someFiles())
	worker := w.newWorker()
	ws := worker.prepare()
	saved := worker.firstTurn(ws, "git worktree add -q linked; git add -A")
	wantChanged(t, worker.turn(ws, saved.Checkpoint, "cd linked; echo 2 > a; git commit -qam mine"), "linked")
}
