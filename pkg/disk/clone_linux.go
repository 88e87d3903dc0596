package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// clone makes a file in a folder that shares the blocks of source, or fails with errors.ErrUnsupported and leaves nothing.
func clone(source *os.File, to *os.Root, info fs.FileInfo) error {
	var cloneErr error
	err := Create(to, info.Name(), info.Mode().Perm(), func(target *os.File) error {
		cloneErr = unix.IoctlFileClone(int(target.Fd()), int(source.Fd()))
		return nil
	})
	if err != nil || cloneErr == nil {
		return err
	}
	if err := to.Remove(info.Name()); err != nil {
		return err
	}
	return errors.ErrUnsupported
}
