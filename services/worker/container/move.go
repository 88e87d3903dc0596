package container

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/disk"
)

// No process of an agent's may be running while these functions are. A mount is bound to one very folder, so they move
// what a folder holds, and never the folder.

// moveEntries moves all that is in one folder to another, which it makes if need be. A missing folder holds nothing.
func moveEntries(from, to string) error {
	if err := os.MkdirAll(to, privateMode); err != nil {
		return err
	}
	err := os.Chmod(from, privateMode) // The agent may have locked it.
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := move(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// move also moves a read-only folder, which rename(2) refuses to give another parent.
func move(from, to string) error {
	err := os.Rename(from, to)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, statErr := os.Lstat(from)
	if statErr != nil || !info.IsDir() {
		return err
	}
	if err := os.Chmod(from, info.Mode()|privateMode); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return os.Chmod(to, info.Mode())
}

// wipe leaves a folder empty, with that mode and with no extended attribute.
func wipe(dir string, mode fs.FileMode) error {
	if err := os.Chmod(dir, mode); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, disk.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return errors.Join(err, removeAttributes(dir))
}
