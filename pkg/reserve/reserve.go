// Package reserve holds a little room on a disk. Deleting data takes writes too, and they must work when the disk is full.
package reserve

import (
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"syscall"
)

// stepBytes is how much Spend frees. It is small, since whatever filled the disk may take what is left over.
const stepBytes = 16 << 10

// File is the room that is held. It is not safe for concurrent use.
type File struct {
	path string
	size int64
	// held is how much of size the file has.
	held int64
}

// New takes over what an earlier process has left at path, and writes nothing.
func New(path string, size int64) *File {
	f := &File{path: path, size: size}
	if info, err := os.Stat(path); err == nil {
		f.held = info.Size()
	}
	return f
}

// Fill takes as much of the missing room as there is. It costs nothing if none is missing.
func (f *File) Fill() error {
	if f.held >= f.size {
		return nil
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	noise := make([]byte, f.size-f.held)
	rand.Read(noise) // a file system that compresses would hold no room for zeros
	written, err := file.Write(noise)
	f.held += int64(written)
	return errors.Join(err, file.Close())
}

// Spend gives some of the room back to the disk, and reports whether there was any.
func (f *File) Spend() bool {
	rest := max(f.held-stepBytes, 0)
	if f.held == 0 || os.Truncate(f.path, rest) != nil {
		return false
	}
	f.held = rest
	return true
}

// IsDiskFull reports whether a write failed for want of room, or of quota.
func IsDiskFull(err error) bool {
	if runtime.GOOS == "windows" {
		const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112)
		return errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
