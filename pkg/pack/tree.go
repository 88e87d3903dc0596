package pack

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/bus"
)

// Tree is a folder on this disk, and what is known to be stored of it. Whatever the folder holds,
// nothing outside Anchor is read or written. It is not safe for concurrent use.
type Tree struct {
	Bus *bus.Bus
	// Owner owns the tree's blobs.
	Owner string
	// Anchor is a folder that an agent cannot replace, and Dir is the tree's path inside it.
	Anchor, Dir string
	// Logs says that the files mostly grow at their end, so that only their new bytes are stored.
	Logs bool
	// LeaveOut names folders that are not stored, unless git tracks something in them.
	LeaveOut []string
	// Only, if set, holds patterns for the names at the top that belong to the tree.
	Only []string
	// MaxBytes, unless zero, bounds the sum of the files' sizes.
	MaxBytes int64

	// stored is nil until a Save or a Restore, and stamps says how its files looked on disk then.
	stored Manifest
	stamps map[string]stamp
}

// stamp changes whenever a file does.
type stamp struct {
	mode                fs.FileMode
	size                int64
	modTime, changeTime int64
	inode               uint64
	// tail is a hash of the last bytes of a log.
	tail uint64
}

const keptModeBits = fs.ModeDir | fs.ModeSymlink | fs.ModePerm | fs.ModeSticky

func stampOf(info fs.FileInfo) stamp {
	s := stamp{mode: info.Mode() & keptModeBits}
	if !info.IsDir() { // a folder's times follow its entries, which are looked at anyway
		s.size, s.modTime = info.Size(), info.ModTime().UnixNano()
		s.inode, s.changeTime = identity(info)
	}
	return s
}

// open opens the tree's folder, and creates it if need be.
func (t *Tree) open() (*os.Root, error) {
	anchor, err := os.OpenRoot(t.Anchor)
	if err != nil {
		return nil, err
	}
	defer anchor.Close()
	if err := anchor.MkdirAll(t.Dir, 0o700); err != nil {
		return nil, err
	}
	return anchor.OpenRoot(t.Dir)
}

// visitor is told of a name in dir, whose path in the tree is at. It may return fs.SkipDir.
type visitor func(dir *os.Root, at string, info fs.FileInfo) error

// walk visits parents before children and follows no link. It opens each folder once, which is
// several times quicker than resolving each path from the root.
func walk(dir *os.Root, prefix string, visit visitor) error {
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	names, err := listing.Readdirnames(0)
	if err := errors.Join(err, listing.Close()); err != nil {
		return err
	}
	for _, name := range names {
		info, err := dir.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		at := path.Join(prefix, name)
		if err == nil {
			err = visit(dir, at, info)
		}
		if err == nil && info.IsDir() {
			err = descend(dir, at, info, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func descend(parent *os.Root, at string, info fs.FileInfo, visit visitor) error {
	return withAccess(parent, info.Name(), info.Mode(), 0o500, func() error {
		dir, err := parent.OpenRoot(info.Name())
		if err != nil {
			return err
		}
		defer dir.Close()
		return walk(dir, at, visit)
	})
}

// withAccess lends the owner the permission bits that use needs, if an agent has taken them away.
func withAccess(dir *os.Root, name string, mode, needed fs.FileMode, use func() error) error {
	if mode&needed == needed {
		return use()
	}
	if err := dir.Chmod(name, mode|needed); err != nil {
		return err
	}
	return errors.Join(use(), dir.Chmod(name, mode))
}

// RemoveAll is os.RemoveAll for trees with read-only folders, such as Go's module cache.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(unlock(root), root.Close(), os.RemoveAll(dir))
}

// unlock gives the owner all rights on each folder under root.
func unlock(root *os.Root) error {
	return walk(root, "", func(dir *os.Root, _ string, info fs.FileInfo) error {
		if !info.IsDir() || info.Mode()&0o700 == 0o700 {
			return nil
		}
		if err := dir.Chmod(info.Name(), 0o700); err != nil {
			return err
		}
		inner, err := dir.OpenRoot(info.Name())
		if err != nil {
			return err
		}
		return cmp.Or(errors.Join(unlock(inner), inner.Close()), fs.SkipDir)
	})
}

// DiskUsage is the sum of the sizes of the files under a folder, as far as they can be read.
func DiskUsage(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
