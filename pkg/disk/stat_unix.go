//go:build unix

package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// blockBytes is the unit of st_blocks on every system.
	blockBytes = 512
	// maxHoles bounds the list of a file's holes. What lies beyond the last is taken as data.
	maxHoles = 1 << 16
)

// Allocated returns how much of a file is on the disk. That is less than its size if it has holes, or if the disk compresses it.
func Allocated(info fs.FileInfo) int64 { return min(info.Size(), Blocks(info)) }

// Blocks returns how many bytes of the disk a file takes, as du counts them.
func Blocks(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * blockBytes }

// HasHardLinks reports whether a regular file has more than one name.
func HasHardLinks(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink > 1
}

// Ownership returns the device that holds a file, and the file's user and group.
func Ownership(info fs.FileInfo) (device, user, group uint32) {
	stat := info.Sys().(*syscall.Stat_t)
	return uint32(stat.Dev), stat.Uid, stat.Gid
}

// Holes returns the holes in the first size bytes of a file, in order. A file system that cannot tell reports none.
// It leaves the file's offset at the start.
func Holes(file *os.File, size int64) []Range {
	defer func() { _, _ = file.Seek(0, io.SeekStart) }() // Seeking to the start of a regular file cannot fail.
	var holes []Range
	var offset int64
	for offset < size && len(holes) < maxHoles {
		start, err := file.Seek(offset, unix.SEEK_HOLE)
		if err != nil || start >= size {
			break
		}
		end, err := file.Seek(start, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // No data follows.
			end = size
		} else if err != nil || end <= start {
			break
		}
		offset = min(end, size)
		holes = append(holes, Range{Offset: start, Length: offset - start})
	}
	return holes
}
