package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lockedTree returns a folder with locked/inner/file, whose folders allow nothing, and a link to the other folder that it returns.
func lockedTree(t *testing.T) (root *os.Root, outside string) {
	outside = t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "secret"), make([]byte, 100_000), 0o600))
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(root.Close(), RemoveAll(dir))) })
	must(t, root.MkdirAll("locked/inner", 0o700))
	must(t, root.WriteFile("locked/inner/file", nil, 0o600))
	must(t, root.Symlink(outside, "link"))
	must(t, root.Chmod("locked/inner", 0))
	must(t, root.Chmod("locked", 0))
	return root, outside
}

func wantPerm(t *testing.T, root *os.Root, name string, want fs.FileMode) {
	t.Helper()
	info, err := root.Lstat(name)
	must(t, err)
	if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has the mode %v, want %v", name, got, want)
	}
}

func TestWalkEntersLockedFoldersButNoLinks(t *testing.T) {
	root, _ := lockedTree(t)
	var visited []string
	must(t, Walk(root, "top", func(_ *os.Root, path string, _ fs.FileInfo) error {
		visited = append(visited, path)
		if path == "top/locked/inner" {
			wantPerm(t, root, "locked", 0o500)
		}
		return nil
	}))
	slices.Sort(visited)
	if want := []string{"top/link", "top/locked", "top/locked/inner", "top/locked/inner/file"}; !slices.Equal(visited, want) {
		t.Errorf("visited %v, want %v", visited, want)
	}
	wantPerm(t, root, "locked", 0)
}

func TestSkipDirSkipsOnlyItsEntry(t *testing.T) {
	root, _ := lockedTree(t)
	var visited []string
	must(t, Walk(root, "", func(_ *os.Root, path string, _ fs.FileInfo) error {
		visited = append(visited, path)
		return fs.SkipDir
	}))
	slices.Sort(visited)
	if want := []string{"link", "locked"}; !slices.Equal(visited, want) {
		t.Errorf("visited %v, want %v", visited, want)
	}
}

func TestAnErrorEndsTheWalkAndLocksTheFoldersAgain(t *testing.T) {
	root, _ := lockedTree(t)
	failure := errors.New("failure")
	err := Walk(root, "", func(_ *os.Root, _ string, info fs.FileInfo) error {
		if info.Name() == "file" {
			return failure
		}
		return nil
	})
	if !errors.Is(err, failure) {
		t.Errorf("Walk gave %v, want the visitor's error", err)
	}
	wantPerm(t, root, "locked", 0)
}

func TestWalkSkipsAnEntryThatWasDeletedMeanwhile(t *testing.T) {
	root, _ := lockedTree(t)
	visits := 0
	must(t, Walk(root, "", func(dir *os.Root, _ string, _ fs.FileInfo) error {
		visits++
		must(t, errors.Join(RemoveIn(dir, "link"), RemoveIn(dir, "locked")))
		return fs.SkipDir
	}))
	if visits != 1 {
		t.Errorf("visited %d entries, want 1", visits)
	}
}

func TestPruneSparesWhatItIsToldToAndStopsWithItsContext(t *testing.T) {
	root, _ := lockedTree(t)
	must(t, Prune(t.Context(), root, "locked", func(path string, _ bool) bool { return path == "locked/inner/file" }))
	wantPerm(t, root, "locked", 0)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Prune(ctx, root, "locked", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("Prune gave %v after its context had ended", err)
	}
	must(t, root.Chmod("locked", 0o700))
	must(t, root.Chmod("locked/inner", 0o700))
	wantPerm(t, root, "locked/inner/file", 0o600)
}

func TestRemoveAllDeletesLockedFoldersButNotWhatLinksPointTo(t *testing.T) {
	root, outside := lockedTree(t)
	must(t, RemoveAll(root.Name()))
	if _, err := os.Lstat(root.Name()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
	_, err := os.Stat(filepath.Join(outside, "secret"))
	must(t, err)
}

func TestUsageCountsFilesButFollowsNoLink(t *testing.T) {
	root, outside := lockedTree(t)
	inside := Usage(root.Name())
	linked := Usage(outside)
	if inside >= 100_000 || linked < 100_000 {
		t.Errorf("the tree takes %d bytes, and the folder that it links to %d", inside, linked)
	}
	if got := Usage(filepath.Join(outside, "missing")); got != 0 {
		t.Errorf("a missing folder takes %d bytes", got)
	}
}

func TestIdentityTellsAFileFromItsReplacement(t *testing.T) {
	dir := t.TempDir()
	identity := func() [2]any {
		info, err := os.Stat(filepath.Join(dir, "file"))
		must(t, err)
		inode, changeTime := Identity(info)
		return [2]any{inode, changeTime}
	}
	must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	first := identity()
	if again := identity(); again != first {
		t.Errorf("an untouched file went from %v to %v", first, again)
	}
	must(t, os.WriteFile(filepath.Join(dir, "new"), nil, 0o600))
	must(t, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "file")))
	if identity() == first {
		t.Error("the replacement has the same identity")
	}
}
