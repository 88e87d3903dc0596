// Package disk walks and deletes folders whose modes and links an agent has chosen.
package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Visitor is told of a name in dir, whose path in the tree is at. It may return fs.SkipDir.
type Visitor func(dir *os.Root, at string, info fs.FileInfo) error

// Walk visits parents before children and follows no link. It opens each folder once, which is
// several times quicker than resolving each path from the root.
func Walk(dir *os.Root, prefix string, visit Visitor) error {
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

func descend(parent *os.Root, at string, info fs.FileInfo, visit Visitor) error {
	return WithAccess(parent, info.Name(), info.Mode(), 0o500, func() error {
		dir, err := parent.OpenRoot(info.Name())
		if err != nil {
			return err
		}
		defer dir.Close()
		return Walk(dir, at, visit)
	})
}

// WithAccess lends the owner the permission bits that use needs, if an agent has taken them away.
func WithAccess(dir *os.Root, name string, mode, needed fs.FileMode, use func() error) error {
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
	return errors.Join(Unlock(root), root.Close(), os.RemoveAll(dir))
}

// Unlock gives the owner all rights on each folder under root.
func Unlock(root *os.Root) error {
	return Walk(root, "", func(dir *os.Root, _ string, info fs.FileInfo) error {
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
		return cmp.Or(errors.Join(Unlock(inner), inner.Close()), fs.SkipDir)
	})
}

// Usage is the sum of the sizes of the files under a folder, as far as they can be read.
func Usage(dir string) (size int64) {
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
