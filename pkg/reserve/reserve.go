// Package reserve sets a little room aside on a disk. Deleting stored data takes writes too, and those must work when the disk is full.
package reserve

import (
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"syscall"
)

// stepBytes is how much of the reserve is released at a time. It is small, since whatever filled the disk may take what is left over.
const stepBytes = 16 << 10

// File is a file whose only purpose is to take up room. It is not safe for concurrent use.
type File struct {
	path string
	// size is how large the file should be, and held is how large it is.
	size, held int64
}

// New returns a reserve of that size. It writes nothing, and adopts a file that an earlier process has left at path.
func New(path string, size int64) *File {
	f := &File{path: path, size: size}
	if info, err := os.Stat(path); err == nil {
		f.held = info.Size()
	}
	return f
}

// Fill grows the file to its size, or as far as the disk allows. It costs nothing if the file has its size already.
func (f *File) Fill() error {
	if f.held >= f.size {
		return nil
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	noise := make([]byte, f.size-f.held)
	rand.Read(noise) // A file system that compresses would set no room aside for zeros.
	written, err := file.Write(noise)
	f.held += int64(written)
	return errors.Join(err, file.Close())
}

// Release gives a part of the room back to the disk. It reports false if it could not, as when the reserve is empty.
func (f *File) Release() bool {
	if f.held == 0 {
		return false
	}
	rest := max(f.held-stepBytes, 0)
	if err := os.Truncate(f.path, rest); err != nil {
		return false
	}
	f.held = rest
	return true
}

// IsDiskFull reports whether a write failed because the disk or the quota is full.
func IsDiskFull(err error) bool {
	if runtime.GOOS == "windows" {
		const (
			handleDiskFull = syscall.Errno(39)  // ERROR_HANDLE_DISK_FULL
			diskFull       = syscall.Errno(112) // ERROR_DISK_FULL
		)
		return errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
