package snapshot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

// addEmptyFiles makes that many folders below top, with that many files each.
func addEmptyFiles(t *testing.T, tree *Tree, top string, folders, files int) {
	for i := range folders {
		folder := filepath.Join(tree.Anchor, top, fmt.Sprintf("component%d/package%d", i/50, i))
		testenv.Must(t, os.MkdirAll(folder, 0o755))
		for j := range files {
			testenv.Must(t, os.WriteFile(fmt.Sprintf("%s/file%d-%d.go", folder, i, j), nil, 0o644))
		}
	}
}

func TestSlowACommitInAHundredThousandFilesStoresAndLoadsLittle(t *testing.T) {
	tree := newRepository(t, 0)
	addEmptyFiles(t, tree, "src", 5000, 20)
	git(t, tree, "add", "-A")
	git(t, tree, "-c", "gc.auto=0", "commit", "-qm", "large")
	// A checkout borrows its objects.
	history := filepath.Join(t.TempDir(), "objects")
	testenv.Must(t, os.Rename(tree.Anchor+"/.git/objects", history))
	applyEdits(t, tree, edit{".git/objects/info/alternates", 0o644, history})
	layers := mountAtTop(t, tree)
	testenv.Must(t, tree.MarkPristine(t.Context()))

	applyEdits(t, tree, edit{"src/component0/package0/file0-0.go", 0o644, "edited"})
	git(t, tree, "status")
	git(t, tree, "add", "-A")
	git(t, tree, "-c", "gc.auto=0", "commit", "-qm", "small")
	stored := saveOn(t, tree, &layers)

	want := gitState(t, tree)
	testenv.Must(t, tree.Reset(t.Context(), func(_ context.Context, paths []string) error {
		git(t, tree, append([]string{"checkout-index", "-u", "--"}, paths...)...)
		return nil
	}))
	store := tree.Blobs.(*countingStore)
	store.read.Store(0)
	apply(t, tree, layers)
	t.Logf("the commit stored %d bytes, and applying it read %d", stored, store.read.Load())
	if stored > 32<<10 || store.read.Load() > stored {
		t.Error("that is too much")
	}
	if gitState(t, tree) != want {
		t.Error("git sees other files")
	}
}

func TestSlowAnIgnoredFolderWithTooManyFilesIsDroppedBeforeItsEnd(t *testing.T) {
	const files = 2 * maxIgnoredFiles
	tree := newTree(t, blobtest.NewMemory(), "owner")
	applyEdits(t, tree, edit{"src/main", 0o644, "source"}, edit{".env", 0o644, "KEY=1"})
	addEmptyFiles(t, tree, "target", files/1000, 1000)
	var seen atomic.Int64
	tree.Skip = func(string, bool) bool {
		seen.Add(1)
		return false
	}
	var layers Layers
	wantPaths(t, "dropped", scanAndSave(t, tree, &layers, ignoring("target", ".env")).Dropped, "target")
	wantPaths(t, "stored", storedPaths(t, tree.Blobs, layers), ".env src src/main")
	if seen.Load() > maxNewFiles+maxIgnoredFiles+10 {
		t.Errorf("the scan has looked at %d of %d files", seen.Load(), files)
	}
}

// BenchmarkSaveLog is what each turn does with its transcript, without the blob store.
func BenchmarkSaveLog(b *testing.B) {
	tree := newTree(b, blobtest.NewMemory(), "owner")
	tree.Logs = true
	log, err := os.Create(tree.Anchor + "/log")
	testenv.Must(b, err)
	defer log.Close()
	var saved Saved
	for b.Loop() {
		fmt.Fprintln(log, "one more line")
		saved, err = tree.Save(b.Context(), Layers{Chain: saved.Chain})
		testenv.Must(b, err)
	}
}

// BenchmarkRead reads a base of 500,000 files with nothing cached, without the blob store.
func BenchmarkRead(b *testing.B) {
	blobs := blobtest.NewMemory()
	layers := Layers{Chain: storeFiles(b, blobs, job.Chain{}, 5000, 100, "content")}
	b.Run("Find", func(b *testing.B) {
		for b.Loop() {
			_, err := Find(b.Context(), blobs, layers, "1000/50")
			testenv.Must(b, err)
		}
	})
	b.Run("Walk", func(b *testing.B) {
		for b.Loop() {
			testenv.Must(b, Walk(b.Context(), blobs, layers, func(*File) error { return nil }))
		}
	})
}
