package process

import (
	"os"
	"path/filepath"
	"testing"
)

func isThere(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestOnlyPlaceholdersAreRemoved(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "full folder", "inner"), 0o755))
	must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "writable"), nil, 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o444))
	must(t, os.WriteFile(filepath.Join(dir, "full file"), []byte("x"), 0o444))
	must(t, os.Symlink("folder", filepath.Join(dir, "link")))
	tests := []struct {
		point MountPoint
		stays bool
	}{
		{MountPoint{Path: "link", Folder: true}, true},
		{MountPoint{Path: "full folder", Folder: true}, true},
		{MountPoint{Path: "folder"}, true},
		{MountPoint{Path: "folder", Folder: true}, false},
		{MountPoint{Path: "writable"}, true},
		{MountPoint{Path: "full file"}, true},
		{MountPoint{Path: "file"}, false},
	}
	for _, test := range tests {
		test.point.Path = filepath.Join(dir, test.point.Path)
		removeMountPoints([]MountPoint{test.point})
		if stays := isThere(test.point.Path); stays != test.stays {
			t.Errorf("%+v stays: %v, want %v", test.point, stays, test.stays)
		}
	}
}

func TestTheReaperRemovesThePlaceholdersOfAnUnfinishedTurn(t *testing.T) {
	t.Parallel()
	older := t.TempDir()
	placeholder := filepath.Join(t.TempDir(), "placeholder")
	p := start(t, shell("exec cat"))
	p.WatchMountPoints([]MountPoint{{Path: older, Folder: true}, {Path: placeholder, Folder: true}})
	must(t, os.Mkdir(placeholder, 0o755))
	p.Kill()
	if !isThere(older) || isThere(placeholder) {
		t.Errorf("the older folder is there: %v, and the placeholder: %v; want only the first", isThere(older), isThere(placeholder))
	}
}
