package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// clone makes a file in a folder that shares the blocks of source, or fails with errors.ErrUnsupported and leaves nothing.
func clone(source *os.File, to *os.Root, info fs.FileInfo) error {
	folder, err := to.Open(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	err = unix.Fclonefileat(int(source.Fd()), int(folder.Fd()), info.Name(), unix.CLONE_NOFOLLOW)
	if errors.Is(err, fs.ErrExist) {
		return err
	}
	if err != nil {
		return errors.ErrUnsupported
	}
	return to.Chmod(info.Name(), info.Mode().Perm())
}
