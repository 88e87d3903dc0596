package worker

import (
	"context"
	"io/fs"
	"os"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// fileSizes holds the size of each file of a transcript, by its path.
type fileSizes map[string]int64

// measureTranscript leaves out what it cannot read, which Save will report.
func measureTranscript(tree *snapshot.Tree) fileSizes {
	sizes := fileSizes{}
	anchor, err := os.OpenRoot(tree.Anchor)
	if err != nil {
		return sizes
	}
	defer anchor.Close()
	dir, err := anchor.OpenRoot(tree.Dir)
	if err != nil {
		return sizes
	}
	defer dir.Close()
	_ = disk.Walk(dir, "", func(_ *os.Root, at string, info fs.FileInfo) error {
		if info.Mode().IsRegular() {
			sizes[at] = info.Size()
		}
		return nil
	})
	return sizes
}

// largest returns the size of the file that holds the conversation, which may be renamed.
func (s fileSizes) largest() (size int64) {
	for _, each := range s {
		size = max(size, each)
	}
	return size
}

// hasNews reports whether a file has been written since the earlier measure.
func (s fileSizes) hasNews(earlier fileSizes) bool {
	for at, size := range s {
		if size > 0 && size != earlier[at] {
			return true
		}
	}
	return false
}

// transcriptWatch finds out whether a turn has left a transcript that is fit to store. The CLIs go
// on in silence when they cannot write, and one with a gap in it may lose all that came before.
type transcriptWatch struct {
	// tree is nil if there is nothing to check.
	tree     *snapshot.Tree
	launcher *launcher.Launcher
	// stored is the transcript as it was before the CLI could touch it, and atPrompt as it was just before the turn.
	stored, atPrompt fileSizes
	diskFilled       bool
}

func (t *turn) watchTranscript() *transcriptWatch {
	if t.claim.Conversation.OneShot {
		return &transcriptWatch{}
	}
	watch := &transcriptWatch{tree: t.resident.transcript, launcher: t.key.Launcher, stored: t.beforeStart}
	if watch.tree.Logs {
		watch.atPrompt = measureTranscript(watch.tree)
	}
	if watch.stored == nil {
		watch.stored = watch.atPrompt
	}
	return watch
}

// onEvent looks at the disk when the CLI writes, since a later command may free it again.
func (w *transcriptWatch) onEvent(event job.Event) {
	if event.Kind == job.EventToolCall || event.Kind == job.EventToolResult {
		w.checkDisk()
	}
}

func (w *transcriptWatch) checkDisk() {
	w.diskFilled = w.diskFilled || w.tree != nil && spaceAt(w.tree.Anchor).isExhausted()
}

// damage returns nil if the transcript can be stored.
func (w *transcriptWatch) damage(ctx context.Context, responded bool) *job.Error {
	const outcome = "so the agent will not remember it, and the conversation goes on from before it"
	w.checkDisk()
	if w.diskFilled {
		return job.Errorf(job.StoreError, "the turn ran, but the worker's disk was full, %s: free space in SHIM_DATA_DIR", outcome)
	}
	if w.tree == nil || !w.tree.Logs {
		return nil // a database need not grow
	}
	now := measureTranscript(w.tree)
	if responded && !now.hasNews(w.atPrompt) {
		return job.Errorf(job.StoreError, "the turn ran, but the CLI left no transcript of it, %s: "+
			"see that the CLI can write in SHIM_DATA_DIR%s", outcome, w.launcher.BlameVersion(ctx, ""))
	}
	if now.largest() < w.stored.largest() {
		// A tested version shortens its transcript only for a good reason.
		if blame := w.launcher.BlameVersion(ctx, ""); blame != "" {
			return job.Errorf(job.StoreError, "the turn ran, but the CLI cut down its transcript, %s%s", outcome, blame)
		}
	}
	return nil
}
