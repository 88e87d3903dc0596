// Package disk walks, copies and deletes folders whose modes and links an agent has chosen, and measures free space.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Visitor is called for each entry of a tree, with the open folder that has the entry and the entry's path in the tree.
// If it returns fs.SkipDir, the walk does not enter that entry, and goes on with the next.
type Visitor func(dir *os.Root, path string, info fs.FileInfo) error

// Walk visits all that is below dir, a folder before its entries, with prefix before each path. It follows no link,
// and also enters folders whose mode forbids that. It opens each folder once, which is several times quicker
// than resolving each path from the root.
func Walk(dir *os.Root, prefix string, visit Visitor) error {
	names, err := ReadNames(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := walkEntry(dir, name, path.Join(prefix, name), visit); err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// ReadNames lists an open folder, in no order.
func ReadNames(dir *os.Root) ([]string, error) {
	listing, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	return listing.Readdirnames(0)
}

func walkEntry(dir *os.Root, name, path string, visit Visitor) error {
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) { // It was deleted after the folder was listed.
		return nil
	}
	if err != nil {
		return err
	}
	if err := visit(dir, path, info); err != nil || !info.IsDir() {
		return err
	}
	return WithAccess(dir, name, info.Mode(), 0o500, func() error {
		inner, err := dir.OpenRoot(name)
		if err != nil {
			return err
		}
		defer inner.Close()
		return Walk(inner, path, visit)
	})
}

// WithAccess calls use while an entry of dir has the needed permission bits. If its mode lacks any, they are added for that time.
func WithAccess(dir *os.Root, name string, mode, needed fs.FileMode, use func() error) error {
	if mode&needed == needed {
		return use()
	}
	if err := dir.Chmod(name, mode|needed); err != nil {
		return err
	}
	useErr := use()
	return errors.Join(useErr, dir.Chmod(name, mode))
}

// Usage returns the sum of the sizes of all that is in a folder. It skips what cannot be read.
func Usage(dir string) int64 {
	var size int64
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
