package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// RemoveAll is os.RemoveAll for trees that may have read-only folders, such as Go's module cache.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(filepath.Clean(dir)))
	if err != nil {
		return err
	}
	defer parent.Close()
	return Prune(context.Background(), parent, filepath.Base(dir), nil)
}

// RemoveIn is RemoveAll for a path below an open folder.
func RemoveIn(root *os.Root, name string) error {
	dir, err := root.OpenRoot(path.Dir(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	return Prune(context.Background(), dir, path.Base(name), nil)
}

// Prune deletes an entry of an open folder, and all that it holds, whatever the modes. It stops when ctx ends.
// If spare is set, what it returns true for stays, and so do the folders above that. It is given paths that start with name.
func Prune(ctx context.Context, dir *os.Root, name string, spare func(path string, isDir bool) bool) error {
	_, err := removeEntry(ctx, dir, name, spare)
	return err
}

// removeEntry deletes the entry of dir that a path ends with, and reports whether anything of it was spared.
func removeEntry(ctx context.Context, dir *os.Root, entry string, spare func(string, bool) bool) (isSpared bool, err error) {
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	name := path.Base(entry)
	if spare == nil && dir.Remove(name) == nil {
		return false, nil
	}
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if spare != nil && spare(entry, info.IsDir()) {
		return true, nil
	}
	if info.IsDir() {
		err = WithAccess(dir, name, info.Mode(), 0o700, func() (err error) {
			isSpared, err = removeEntries(ctx, dir, entry, spare)
			return err
		})
	}
	if isSpared || err != nil {
		return isSpared, err
	}
	return false, dir.Remove(name)
}

func removeEntries(ctx context.Context, dir *os.Root, folder string, spare func(string, bool) bool) (isAnySpared bool, err error) {
	inner, err := dir.OpenRoot(path.Base(folder))
	if err != nil {
		return false, err
	}
	defer inner.Close()
	names, err := ReadNames(inner)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		isSpared, err := removeEntry(ctx, inner, folder+"/"+name, spare)
		if err != nil {
			return false, err
		}
		isAnySpared = isAnySpared || isSpared
	}
	return isAnySpared, nil
}
