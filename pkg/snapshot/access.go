package snapshot

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/agentshim/agentshim/pkg/disk"
)

// withFile calls use with a regular file that is open for reading, even if its mode forbids that.
func withFile(root *os.Root, path string, mode fs.FileMode, use func(*os.File) error) error {
	return disk.WithAccess(root, path, mode, 0o400, func() error {
		// Without O_NONBLOCK, a pipe that was put in the file's place would block the worker for ever.
		file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return use(file)
	})
}
