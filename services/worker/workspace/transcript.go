package workspace

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// Transcript is the files in which a CLI keeps its conversation.
type Transcript struct{ tree *snapshot.Tree }

// Restore makes the files match a stored chain. No CLI may be using them.
func (t *Transcript) Restore(ctx context.Context, chain job.Chain) error {
	if err := t.tree.Restore(ctx, snapshot.Layers{Chain: chain}, snapshot.DeleteLeftOut); err != nil {
		return restoreError(err)
	}
	return nil
}

// Save stores what has changed since chain was saved or restored.
func (t *Transcript) Save(ctx context.Context, chain job.Chain) (snapshot.Saved, error) {
	return t.tree.Save(ctx, snapshot.Layers{Chain: chain})
}

// Sizes measures the files. It leaves out what it cannot read, which Save will report.
func (t *Transcript) Sizes() FileSizes {
	sizes := FileSizes{}
	anchor, err := os.OpenRoot(t.tree.Anchor)
	if err != nil {
		return sizes
	}
	defer anchor.Close()
	dir, err := anchor.OpenRoot(t.tree.Dir)
	if err != nil {
		return sizes
	}
	defer dir.Close()
	_ = disk.Walk(dir, "", func(_ *os.Root, path string, info fs.FileInfo) error {
		if info.Mode().IsRegular() {
			sizes[path] = info.Size()
		}
		return nil
	})
	return sizes
}

// FileSizes holds the size of each file of a transcript, by its path.
type FileSizes map[string]int64

// largest returns the size of the file that holds the conversation. Its name cannot be used, since a CLI may rename it.
func (s FileSizes) largest() int64 {
	var largest int64
	for _, size := range s {
		largest = max(largest, size)
	}
	return largest
}

// writtenSince reports whether a file has been written since the earlier measure.
func (s FileSizes) writtenSince(earlier FileSizes) bool {
	for path, size := range s {
		if size > 0 && size != earlier[path] {
			return true
		}
	}
	return false
}

// TranscriptWatch finds out whether a turn has left a transcript that is fit to store. The CLIs go on in silence when
// they cannot write, and a transcript with a gap in it may lose everything that came before.
type TranscriptWatch struct {
	transcript *Transcript
	// atStart is the transcript before the CLI could touch it, and atPrompt is the transcript just before the turn.
	atStart    FileSizes
	atPrompt   FileSizes
	diskFilled atomic.Bool
}

// Watch is called just before a prompt is sent. If the CLI was started for this turn, atStart is what Sizes returned
// before that. Otherwise it is nil.
func (t *Transcript) Watch(atStart FileSizes) *TranscriptWatch {
	watch := &TranscriptWatch{transcript: t, atStart: atStart}
	if t.tree.Logs {
		watch.atPrompt = t.Sizes()
	}
	if atStart == nil {
		watch.atStart = watch.atPrompt
	}
	return watch
}

// Observe looks at the disk whenever the CLI writes about a tool, since a later command may free the space again.
func (w *TranscriptWatch) Observe(event job.Event) {
	if event.Kind == job.EventToolCall || event.Kind == job.EventToolResult {
		w.checkDisk()
	}
}

func (w *TranscriptWatch) checkDisk() {
	if disk.SpaceAt(w.transcript.tree.Anchor).IsExhausted() {
		w.diskFilled.Store(true)
	}
}

// DiskHasFilled reports whether the CLI may have failed to write. It may be called from any goroutine.
func (w *TranscriptWatch) DiskHasFilled() bool {
	w.checkDisk()
	return w.diskFilled.Load()
}

// conversationGrew reports whether the largest file has only grown. That is the usual case, and needs no walk of the folder.
func (w *TranscriptWatch) conversationGrew() bool {
	largest := w.atPrompt.largest()
	for path, size := range w.atPrompt {
		if size == largest {
			info, err := os.Lstat(filepath.Join(w.transcript.tree.Anchor, w.transcript.tree.Dir, path))
			return err == nil && info.Mode().IsRegular() && info.Size() > max(largest, w.atStart.largest())
		}
	}
	return false
}

// Damage returns why the transcript must not be stored, or nil if it can be. responded says that the model API has
// accepted a request. blameVersion returns a sentence if the CLI's version is not a tested one, and else "".
func (w *TranscriptWatch) Damage(responded bool, blameVersion func() string) *job.Error {
	const consequence = "so the agent will not remember it, and the conversation goes on from before it"
	if w.DiskHasFilled() {
		return job.Errorf(job.StoreError, "the turn ran, but the worker's disk was full, %s: free space in SHIM_DATA_DIR", consequence)
	}
	if !w.transcript.tree.Logs {
		return nil // A database need not grow.
	}
	if w.conversationGrew() {
		return nil
	}
	now := w.transcript.Sizes()
	if responded && !now.writtenSince(w.atPrompt) {
		return job.Errorf(job.StoreError, "the turn ran, but the CLI left no transcript of it, %s: "+
			"see that the CLI can write in SHIM_DATA_DIR%s", consequence, blameVersion())
	}
	if now.largest() < w.atStart.largest() {
		// A tested version shortens its transcript only for a good reason.
		if blame := blameVersion(); blame != "" {
			return job.Errorf(job.StoreError, "the turn ran, but the CLI cut down its transcript, %s%s", consequence, blame)
		}
	}
	return nil
}
