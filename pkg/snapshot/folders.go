package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/agentshim/agentshim/pkg/disk"
)

var errNoFolder = errors.New("it is no folder")

// unlocker lifts the modes of folders that would keep their owner out, until relock is called.
type unlocker struct {
	root *os.Root
	// needed are the permission bits that the work takes.
	needed fs.FileMode
	// usable holds the folders that have those bits now, and modes has the modes that relock is to set.
	usable map[string]bool
	modes  map[string]fs.FileMode
}

func newUnlocker(root *os.Root, needed fs.FileMode) *unlocker {
	return &unlocker{root: root, needed: needed, usable: map[string]bool{"": true}, modes: map[string]fs.FileMode{}}
}

// unlock makes a folder and those above it usable. It fails if any of them is a link, which the root itself would follow.
func (u *unlocker) unlock(path string) error {
	if u.usable[path] {
		return nil
	}
	if err := u.unlock(folderOf(path)); err != nil {
		return err
	}
	info, err := u.root.Lstat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%q: %w", path, errNoFolder)
	}
	if info.Mode()&u.needed != u.needed {
		if err := u.root.Chmod(path, info.Mode()|u.needed); err != nil {
			return err
		}
		if _, isSet := u.modes[path]; !isSet {
			u.modes[path] = info.Mode()
		}
	}
	u.usable[path] = true
	return nil
}

// relock goes from the deepest folder up, because a folder's mode may forbid any change inside it.
func (u *unlocker) relock() error {
	var errs []error
	for _, path := range slices.Backward(sortedPaths(u.modes)) {
		errs = append(errs, u.root.Chmod(path, u.modes[path]))
	}
	return errors.Join(errs...)
}

// isGone reports whether an error says that a path, or a folder above it, does not exist.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoFolder) }

// opener keeps the folder of the last path open. For paths in order, that saves resolving each from the top.
type opener struct {
	root *os.Root
	// dir is the open folder at path, or nil.
	dir  *os.Root
	path string
}

// folderOf returns the open folder that has a path, and the path's name in it. The folder is good until the next call.
func (o *opener) folderOf(path string) (*os.Root, string, error) {
	folder, name := split(path)
	if folder == "" {
		return o.root, name, nil
	}
	if o.dir == nil || o.path != folder {
		o.close()
		dir, err := o.root.OpenRoot(folder)
		if err != nil {
			return nil, "", err
		}
		o.dir = dir
		o.path = folder
	}
	return o.dir, name, nil
}

// withFile calls use with a regular file that is open for reading, even if its mode forbids that.
func (o *opener) withFile(path string, mode fs.FileMode, use func(*os.File) error) error {
	dir, name, err := o.folderOf(path)
	if err != nil {
		return err
	}
	return disk.WithAccess(dir, name, mode, 0o400, func() error {
		file, err := disk.OpenToRead(dir, name)
		if err != nil {
			return err
		}
		defer file.Close()
		return use(file)
	})
}

func (o *opener) readLink(path string) (string, error) {
	dir, name, err := o.folderOf(path)
	if err != nil {
		return "", err
	}
	return dir.Readlink(name)
}

// stamp returns the node for a path as it is now, without any entries.
func (o *opener) stamp(path string) (*node, error) {
	dir, name, err := o.folderOf(path)
	if err != nil {
		return nil, err
	}
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	return new(nodeOf(info)), nil
}

func (o *opener) close() {
	if o.dir != nil {
		_ = o.dir.Close()
		o.dir = nil
	}
}
