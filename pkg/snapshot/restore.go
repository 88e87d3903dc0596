package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// restorer makes a folder match a manifest.
type restorer struct {
	root     *os.Root
	manifest Manifest
	reader   *Reader
}

// restore deletes what differs from the manifest, and creates what is then missing.
// A path that the manifest lacks stays only if spare returns true for it.
func (r restorer) restore(ctx context.Context, spare func(path string, info fs.FileInfo) bool) error {
	if err := disk.Unlock(r.root); err != nil {
		return err
	}
	missing, err := r.prune(spare)
	if err != nil {
		return err
	}
	for _, path := range missing.InStoredOrder() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.create(path, missing[path]); err != nil {
			return err
		}
	}
	return r.setFolderModes()
}

// prune deletes what differs from the manifest, and returns the part of the manifest that the folder then lacks.
func (r restorer) prune(spare func(path string, info fs.FileInfo) bool) (Manifest, error) {
	missing := maps.Clone(r.manifest)
	err := disk.Walk(r.root, "", func(dir *os.Root, path string, info fs.FileInfo) error {
		want := r.manifest[path]
		if want != nil && isOnDisk(want, dir, info) {
			delete(missing, path)
			return nil
		}
		if want == nil && spare(path, info) {
			return fs.SkipDir
		}
		if err := dir.RemoveAll(info.Name()); err != nil {
			return err
		}
		return fs.SkipDir
	})
	return missing, err
}

// isOnDisk reports whether an entry of dir is the wanted file already. The mode of a folder does not count, since it is set later.
func isOnDisk(want *File, dir *os.Root, info fs.FileInfo) bool {
	if info.Mode().Type() != want.Mode.Type() {
		return false
	}
	switch want.Mode.Type() {
	case fs.ModeDir:
		return true
	case fs.ModeSymlink:
		target, err := dir.Readlink(info.Name())
		return err == nil && target == want.Link
	}
	if info.Mode() != want.Mode || info.Size() != want.Size() {
		return false
	}
	same := false
	err := withFile(dir, info.Name(), info.Mode(), func(file *os.File) error {
		same = want.isPrefixOf(file)
		return nil
	})
	return err == nil && same
}

func (r restorer) create(path string, file *File) error {
	switch file.Mode.Type() {
	case fs.ModeDir:
		return r.root.Mkdir(path, 0o700)
	case fs.ModeSymlink:
		return r.root.Symlink(file.Link, path)
	}
	out, err := r.root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(r.reader.Write(out, file), out.Chmod(file.Mode), out.Close()); err != nil {
		return err
	}
	return r.root.Chtimes(path, time.Time{}, time.Unix(0, file.ModTime))
}

// setFolderModes comes last, and goes from the deepest folder up, because a folder's mode may forbid any change inside it.
func (r restorer) setFolderModes() error {
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(r.manifest))) {
		mode := r.manifest[path].Mode
		if !mode.IsDir() {
			continue
		}
		if err := r.root.Chmod(path, mode); err != nil {
			return err
		}
	}
	return nil
}
