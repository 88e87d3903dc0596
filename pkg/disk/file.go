package disk

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// OpenToRead opens a file that an agent may have replaced. Without O_NONBLOCK, a pipe in its place would block for ever.
func OpenToRead(dir *os.Root, name string) (*os.File, error) {
	return dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Create makes a new file with exactly this mode, whatever the umask, and calls write to fill it.
func Create(dir *os.Root, name string, mode fs.FileMode, write func(*os.File) error) error {
	// O_NONBLOCK means nothing for a regular file, but saves the system calls with which Go would set and clear it.
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Chmod(mode), file.Close())
}

// MakeFolder is MkdirAll for a path that an agent may have blocked. It replaces a link or a file that is in the way, and opens up
// a folder that is locked. The path has slashes.
func MakeFolder(root *os.Root, name string) error {
	const mode = 0o700
	if root.MkdirAll(name, mode) == nil {
		return nil
	}
	folder := "."
	for part := range strings.SplitSeq(name, "/") {
		folder = path.Join(folder, part)
		info, err := root.Lstat(folder)
		switch {
		case err != nil:
		case info.IsDir():
			_ = root.Chmod(folder, info.Mode()|mode) // MkdirAll says what is still in the way.
		default:
			_ = root.Remove(folder)
		}
	}
	return root.MkdirAll(name, mode)
}

// Range is a run of bytes in a file.
type Range struct{ Offset, Length int64 }

// End returns the offset after the range.
func (r Range) End() int64 { return r.Offset + r.Length }

// Between returns the ranges of a file that its holes leave. The holes must be in order.
func Between(holes []Range, size int64) []Range {
	var data []Range
	var offset int64
	for _, hole := range holes {
		if hole.Offset > offset {
			data = append(data, Range{Offset: offset, Length: hole.Offset - offset})
		}
		offset = hole.End()
	}
	if offset < size {
		data = append(data, Range{Offset: offset, Length: size - offset})
	}
	return data
}
