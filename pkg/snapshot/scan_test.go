package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// ignoring returns the answers of a git that ignores these folders and files.
func ignoring(ignored ...string) func(string) bool {
	return func(path string) bool {
		return !slices.ContainsFunc(ignored, func(top string) bool { return isWithin(path, top) })
	}
}

// scanAndSave adds a save to the layers, and returns its scan.
func scanAndSave(t *testing.T, tree *Tree, layers *Layers, tracks func(string) bool) *Scan {
	t.Helper()
	scan, err := tree.Scan(t.Context(), tracks)
	testenv.Must(t, err)
	t.Cleanup(scan.Close)
	saved, err := scan.Save(t.Context(), *layers)
	testenv.Must(t, err)
	layers.Chain = saved.Chain
	return scan
}

func wantPaths(t *testing.T, what string, got []string, want string) {
	t.Helper()
	if strings.Join(got, " ") != want {
		t.Errorf("%s: got %q, want %s", what, got, want)
	}
}

func TestASaveOutlastsTheClockTickOfItsNewestFile(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	file := filepath.Join(tree.Anchor, "database")
	var chain job.Chain
	for _, content := range []string{"first", "later"} {
		testenv.Write(t, file, content)
		info, err := os.Stat(file)
		testenv.Must(t, err)
		chain = save(t, tree, chain).Chain
		if age := time.Since(time.Unix(0, stampOf(info).changeTime)); age < clockTick {
			t.Errorf("the file was saved at an age of %v, when another write may still leave its stamp as it is", age)
		}
	}
}

func TestTheLargestIgnoredPathsAreDroppedUntilTheRestFits(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	tree.MaxBytes = 100_000
	tracks := ignoring("target", "src/core", "logs", ".env", ".git")
	applyEdits(t, tree,
		edit{"src/main", 0o644, noise(0, 30_000)},
		edit{".git/pack", 0o644, noise(1, 20_000)},
		edit{".env", 0o644, "KEY=1"},
		edit{"logs/today", 0o644, noise(2, 20_000)},
		edit{"target/debug/small", 0o644, "it fits at first"})
	var layers Layers
	wantPaths(t, "dropped", scanAndSave(t, tree, &layers, tracks).Dropped, "")

	applyEdits(t, tree, edit{"target/debug/app", 0o644, noise(3, 200_000)}, edit{"src/core", 0o644, noise(4, 40_000)})
	scan := scanAndSave(t, tree, &layers, tracks)
	wantPaths(t, "dropped", scan.Dropped, "src/core target")
	wantPaths(t, "left out", scan.LeftOut, "src/core target")
	wantPaths(t, "stored", storedPaths(t, tree.Blobs, layers), ".env .git .git/pack logs logs/today src src/main")

	applyEdits(t, tree, edit{"target/debug/app", 0, ""})
	wantPaths(t, "dropped", scanAndSave(t, tree, &layers, tracks).Dropped, "src/core")
	if !slices.Contains(storedPaths(t, tree.Blobs, layers), "target/debug/small") {
		t.Error("a folder that fits again is not stored")
	}
}

func TestMovingMoreThanTheLimitCostsNoSmallIgnoredFile(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	tree := copyOf(t, checkout)
	tree.MaxBytes = 100_000
	applyEdits(t, tree, edit{".env", 0o644, "KEY=1"})
	testenv.Must(t, os.Rename(tree.Anchor+"/src", tree.Anchor+"/lib"))
	scanAndSave(t, tree, &layers, ignoring(".env"))
	wantSameFiles(t, tree, restoredFrom(t, tree.Blobs, layers))
}

func TestAWalkGivesUpAtItsLimit(t *testing.T) {
	tree := newTree(t, nil, "")
	for i := range 20 {
		applyEdits(t, tree, edit{fmt.Sprintf("%d/file", i), 0o644, ""})
	}
	root, err := tree.open()
	testenv.Must(t, err)
	defer root.Close()
	w := &walker{maxFiles: 22}
	if _, err := w.walkTop(t.Context(), root, nil); !errors.Is(err, errTooManyFiles) || w.files.Load() != 23 {
		t.Errorf("got %v after %d files", err, w.files.Load())
	}
}

func TestHolesAndHardLinksNeitherCountNorGrow(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	tree.MaxBytes = 200_000
	applyEdits(t, tree, edit{"first", 0o644, noise(0, 150_000)}, edit{"sparse", 0o644, "start"})
	for _, name := range []string{"second", "third"} {
		testenv.Must(t, os.Link(tree.Anchor+"/first", tree.Anchor+"/"+name))
	}
	const size = 1 << 40
	sparse, err := os.OpenFile(tree.Anchor+"/sparse", os.O_WRONLY, 0)
	testenv.Must(t, err)
	_, err = sparse.WriteAt([]byte("middle"), 1<<20)
	testenv.Must(t, errors.Join(err, sparse.Truncate(size), sparse.Close()))
	var layers Layers
	wantPaths(t, "dropped", scanAndSave(t, tree, &layers, ignoring("sparse", "third")).Dropped, "")

	restored := restoredFrom(t, tree.Blobs, layers)
	testenv.Must(t, restored.Restore(t.Context(), layers, DeleteLeftOut)) // This compares them with what is on disk.
	stat := func(name string) fs.FileInfo {
		info, err := os.Stat(filepath.Join(restored.Anchor, name))
		testenv.Must(t, err)
		return info
	}
	if !os.SameFile(stat("first"), stat("second")) || !os.SameFile(stat("first"), stat("third")) {
		t.Error("the hard links have become copies")
	}
	if info := stat("sparse"); info.Size() != size || disk.Allocated(info) > 1<<20 {
		t.Errorf("the sparse file takes %d of %d bytes", disk.Allocated(info), info.Size())
	}
	if stored := saveOn(t, restored, &layers); stored != 0 {
		t.Errorf("a save after the restore stored %d bytes", stored)
	}

	want := "start" + strings.Repeat("\x00", 1<<20-len("start")) + "middle\x00"
	file, err := Find(t.Context(), tree.Blobs, layers, "sparse")
	testenv.Must(t, err)
	streamed := file.Open()
	defer streamed.Close()
	onDisk, err := os.Open(filepath.Join(restored.Anchor, "sparse"))
	testenv.Must(t, err)
	defer onDisk.Close()
	for _, reader := range []io.Reader{streamed, onDisk} {
		if got, err := io.ReadAll(io.LimitReader(reader, int64(len(want)))); err != nil || string(got) != want || file.Size() != size {
			t.Errorf("%T gives other bytes, %v", reader, err)
		}
	}
}

func TestFilesThatChangeBetweenAScanAndItsSaveAreNoFailure(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	applyEdits(t, tree, edit{"stored", 0o644, "old"})
	var layers Layers
	saveOn(t, tree, &layers)
	applyEdits(t, tree, edit{"stored", 0o644, "newer"}, edit{"new", 0o644, "new"}, edit{"shrinks", 0o644, "long"})
	testenv.Must(t, os.Link(tree.Anchor+"/new", tree.Anchor+"/other name"))
	scan, err := tree.Scan(t.Context(), nil)
	testenv.Must(t, err)
	defer scan.Close()

	applyEdits(t, tree, edit{"stored", 0, ""}, edit{"new", 0, ""}, edit{"shrinks", 0o644, ""})
	saved, err := scan.Save(t.Context(), layers)
	testenv.Must(t, err)
	wantSameFiles(t, tree, restored(t, tree.Blobs, "owner", saved.Chain))
}

func TestAFileThatChangesDuringASaveDoesNotSpoilItsTwin(t *testing.T) {
	blobs := newCountingStore()
	tree := newTree(t, blobs, "owner")
	twin := noise(0, 3<<20)
	applyEdits(t, tree, edit{"a", 0o644, twin}, edit{"b", 0o644, twin})
	blobs.onUse = func() { applyEdits(t, tree, edit{"a", 0o644, noise(1, 3<<20)}) }
	var layers Layers
	saveOn(t, tree, &layers)

	blobs.onUse = func() {}
	file, err := Find(t.Context(), blobs, layers, "b")
	testenv.Must(t, err)
	if string(contentOf(t, file)) != twin {
		t.Error("b has the bytes that a was given")
	}
}

func TestASaveAndARestoreStopInTheMiddleOfAFileAndCanBeRepeated(t *testing.T) {
	blobs := newCountingStore()
	tree := newTree(t, blobs, "owner")
	applyEdits(t, tree, edit{"small", 0o644, "small"})
	var layers Layers
	saveOn(t, tree, &layers)
	applyEdits(t, tree, edit{"large", 0o644, noise(0, 3<<20)})
	other := newTree(t, blobs, "owner")

	ctx, cancel := context.WithCancel(t.Context())
	blobs.onUse = cancel
	if _, err := tree.Save(ctx, layers); !errors.Is(err, context.Canceled) {
		t.Errorf("Save gave %v", err)
	}
	if _, err := tree.Scan(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("Scan gave %v", err)
	}
	saveOn(t, tree, &layers)

	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	blobs.onUse = func() {
		if blobs.read.Load() > 1<<20 {
			cancel()
		}
	}
	if err := other.Restore(ctx, layers, DeleteLeftOut); !errors.Is(err, context.Canceled) || blobs.read.Load() > 2<<20 {
		t.Errorf("Restore gave %v after %d bytes", err, blobs.read.Load())
	}
	testenv.Must(t, other.Restore(t.Context(), layers, DeleteLeftOut))
	wantSameFiles(t, tree, other)
}

func TestSkippedPathsAreNeitherSavedNorDeleted(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	tree.Skip = func(path string, _ bool) bool { return path == "token" || path == "cache/session" }
	applyEdits(t, tree, edit{"token", 0o600, "secret"}, edit{"config", 0o644, "saved"})
	var layers Layers
	saveOn(t, tree, &layers)
	wantPaths(t, "stored", storedPaths(t, tree.Blobs, layers), "config")

	applyEdits(t, tree, edit{"cache/session/log", 0o644, "stays"}, edit{"cache/other", 0o644, "goes"})
	testenv.Must(t, tree.Restore(t.Context(), layers, DeleteLeftOut))
	wantPaths(t, "on disk", sortedPaths(describe(tree.Anchor)), "cache cache/session cache/session/log config token")
}

func TestWhatWasDroppedIsStillNamedAndSavedWholeAfterTheTreeIsReopened(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	tree.MaxBytes = 100_000
	tracks := ignoring("data")
	applyEdits(t, tree, edit{"main", 0o644, noise(0, 60_000)}, edit{"data/large", 0o644, noise(1, 60_000)})
	var layers Layers
	dropped := scanAndSave(t, tree, &layers, tracks).Dropped

	testenv.Must(t, tree.Restore(t.Context(), layers, KeepLeftOut))
	tree.Unmark(dropped)
	applyEdits(t, tree, edit{"data/small", 0o644, "new"})
	wantPaths(t, "dropped", scanAndSave(t, tree, &layers, tracks).Dropped, "data")

	applyEdits(t, tree, edit{"main", 0, ""})
	scanAndSave(t, tree, &layers, tracks)
	wantPaths(t, "stored once it fits", storedPaths(t, tree.Blobs, layers), "data data/large data/small")
}
