package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// Restore makes the folder hold exactly what chain does. Files that are right already stay,
// so a folder that is only a little behind costs little. With keepLeftOut, so do the folders that
// a Save leaves out.
func (t *Tree) Restore(ctx context.Context, chain job.Chain, keepLeftOut bool) error {
	t.stored = nil
	t.stamps = nil
	manifest, reader, err := Load(ctx, t.Blobs, chain)
	if err != nil {
		return err
	}
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := disk.Unlock(root); err != nil {
		return err
	}
	missing, err := t.prune(root, manifest, keepLeftOut)
	if err != nil {
		return err
	}
	if err := reader.create(ctx, root, missing); err != nil {
		return err
	}
	// Deepest first, and last of all, since a folder's mode may forbid what came before.
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(manifest))) {
		if mode := manifest[at].Mode; mode.IsDir() {
			if err := root.Chmod(at, mode); err != nil {
				return err
			}
		}
	}
	return t.remember(root, manifest)
}

// Compare makes the next Scan compare the folder, as it is, with chain.
func (t *Tree) Compare(ctx context.Context, chain job.Chain) error {
	manifest, _, err := Load(ctx, t.Blobs, chain)
	if err == nil {
		t.stored = manifest
		t.stamps = nil
	}
	return err
}

// prune deletes what differs from the manifest, and returns what is then missing.
func (t *Tree) prune(root *os.Root, manifest Manifest, keepLeftOut bool) (Manifest, error) {
	missing := maps.Clone(manifest)
	return missing, disk.Walk(root, "", func(dir *os.Root, at string, info fs.FileInfo) error {
		if want := manifest[at]; want != nil && want.isOnDisk(dir, info) {
			delete(missing, at)
			return nil
		}
		if keepLeftOut && manifest[at] == nil && t.mayLeaveOut(at, info) {
			return fs.SkipDir
		}
		return cmp.Or(dir.RemoveAll(info.Name()), fs.SkipDir)
	})
}

func (f *File) isOnDisk(dir *os.Root, info fs.FileInfo) (same bool) {
	switch {
	case info.Mode().Type() != f.Mode.Type():
		return false
	case info.IsDir():
		return true
	case f.Mode.Type() == fs.ModeSymlink:
		target, err := dir.Readlink(info.Name())
		return err == nil && target == f.Link
	case info.Mode() != f.Mode || info.Size() != f.Size():
		return false
	}
	err := readFile(dir, info.Name(), info.Mode(), func(file *os.File) error {
		same = f.isPrefixOf(file)
		return nil
	})
	return same && err == nil
}

func (r *Reader) create(ctx context.Context, root *os.Root, files Manifest) error {
	for _, at := range files.InStoredOrder() {
		var err error
		switch file := files[at]; file.Mode.Type() {
		case fs.ModeDir:
			err = root.Mkdir(at, 0o700)
		case fs.ModeSymlink:
			err = root.Symlink(file.Link, at)
		default:
			err = r.createFile(root, at, file)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) createFile(root *os.Root, at string, f *File) error {
	out, err := root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(r.Write(out, f), out.Chmod(f.Mode), out.Close()); err != nil {
		return err
	}
	return root.Chtimes(at, time.Time{}, time.Unix(0, f.ModTime))
}

// remember notes how the restored files look, for the next Save to compare.
func (t *Tree) remember(root *os.Root, manifest Manifest) error {
	stamps := make(map[string]stamp, len(manifest))
	err := disk.Walk(root, "", func(dir *os.Root, at string, info fs.FileInfo) (err error) {
		if manifest[at] == nil {
			return fs.SkipDir
		}
		s := stampOf(info)
		if t.Logs && info.Mode().IsRegular() {
			err = readFile(dir, info.Name(), info.Mode(), func(file *os.File) error {
				s.tail = tailHash(file, s.size)
				return nil
			})
		}
		stamps[at] = s
		return err
	})
	if err == nil {
		t.stored = manifest
		t.stamps = stamps
	}
	return err
}
