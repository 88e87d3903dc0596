package workspace

import (
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestWhatDidNotFitIsStillNamedAfterAWorkerHasReopenedItsDirectory(t *testing.T) {
	w := newWorld(t)
	w.addRepository("", map[string]string{".gitignore": "data\n"})
	worker := w.newWorker()
	worker.job.settings().MaxWorkspaceMB = 1
	ws := worker.prepare()
	checkpoint := worker.firstTurn(ws, "mkdir data && yes a | head -c 600000 >tracked && yes b | head -c 600000 >data/large").Checkpoint
	ws.dir.SaveRevision(checkpoint.Revision)

	reopened := worker.open(ws.dir)
	testenv.Must(t, reopened.Restore(t.Context(), worker.job, checkpoint))
	if leftOut := worker.turn(reopened, checkpoint, "echo new >data/small").Checkpoint.LeftOut; !slices.Equal(leftOut, []string{"data"}) {
		t.Errorf("the checkpoint names %q as not stored, want data", leftOut)
	}
}
