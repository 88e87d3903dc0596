package disk_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
)

func newRoot(t *testing.T) *os.Root {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, errors.Join(root.Close(), disk.RemoveAll(dir))) })
	return root
}

func lstat(t *testing.T, root *os.Root, name string) fs.FileInfo {
	t.Helper()
	info, err := root.Lstat(name)
	testenv.Must(t, err)
	return info
}

func wantContent(t *testing.T, root *os.Root, name, want string) {
	t.Helper()
	if got, err := root.ReadFile(name); err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

func TestACopyHasTheModesTimesAndLinksOfItsOriginalButNotItsInodes(t *testing.T) {
	from := newRoot(t)
	to := newRoot(t)
	written := time.Unix(1_700_000_000, 5)
	testenv.Write(t, filepath.Join(from.Name(), "top/locked/tool"), "new")
	testenv.Must(t, from.Chmod("top/locked/tool", 0o775))
	testenv.Must(t, from.Chtimes("top/locked/tool", written, written))
	testenv.Must(t, from.Chmod("top/locked", 0o500))
	testenv.Must(t, from.Symlink("/nowhere", "top/link"))
	testenv.Must(t, syscall.Mkfifo(filepath.Join(from.Name(), "top/pipe"), 0o600))
	testenv.Write(t, filepath.Join(to.Name(), "top/link/in-the-way"), "old")
	testenv.Write(t, filepath.Join(to.Name(), "top/kept"), "kept")
	testenv.Must(t, to.Symlink(".", "top/locked"))

	testenv.Must(t, disk.CopyTree(t.Context(), from, to, "top"))

	wantContent(t, to, "top/locked/tool", "new")
	wantContent(t, to, "top/kept", "kept")
	tool := lstat(t, to, "top/locked/tool")
	if tool.Mode() != 0o775 || !tool.ModTime().Equal(written) || disk.HasHardLinks(tool) {
		t.Errorf("the copy is %v", fs.FormatFileInfo(tool))
	}
	if mode := lstat(t, to, "top/locked").Mode(); mode != fs.ModeDir|0o500 {
		t.Errorf("the folder has mode %v", mode)
	}
	if target, err := to.Readlink("top/link"); target != "/nowhere" {
		t.Errorf("the link leads to %q, %v", target, err)
	}
	if _, err := to.Lstat("top/pipe"); err == nil {
		t.Error("the pipe was copied")
	}
}

func TestACopyKeepsHolesAndStopsWithItsContext(t *testing.T) {
	from := newRoot(t)
	to := newRoot(t)
	testenv.Must(t, disk.Create(from, "sparse", 0o644, func(file *os.File) error {
		_, err := file.WriteAt([]byte("middle"), 1<<30)
		return errors.Join(err, file.Truncate(2<<30))
	}))
	testenv.Must(t, disk.CopyTree(t.Context(), from, to, "."))

	copied, err := to.Open("sparse")
	testenv.Must(t, err)
	defer copied.Close()
	middle := make([]byte, len("middle"))
	_, err = copied.ReadAt(middle, 1<<30)
	info := lstat(t, to, "sparse")
	if err != nil || string(middle) != "middle" || info.Size() != 2<<30 || disk.Allocated(info) > 1<<20 {
		t.Errorf("the copy has %q, %v, and takes %d of %d bytes", middle, err, disk.Allocated(info), info.Size())
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := disk.CopyTree(ctx, from, newRoot(t), "."); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after the context ended", err)
	}
}
