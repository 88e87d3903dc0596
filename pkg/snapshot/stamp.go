package snapshot

import (
	"hash/crc64"
	"io"
	"io/fs"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// keptModeBits are the bits of a file's mode that are stored.
const keptModeBits = fs.ModeDir | fs.ModeSymlink | fs.ModePerm | fs.ModeSticky

// clockTick is the longest step of the clock that Linux before 6.13 gives files their times from.
const clockTick = 10 * time.Millisecond

// stamp is the metadata of a file. It changes whenever the file does, so an unchanged file need not be read.
type stamp struct {
	size                int64
	modTime, changeTime int64
	inode               uint64
	mode                fs.FileMode
}

// unknownStamp returns the stamp for a stored file that has not been seen on this disk. No real file has it.
func unknownStamp(mode fs.FileMode) stamp { return stamp{mode: mode, size: -1} }

func (s stamp) isUnknown() bool { return s.size < 0 }

func stampOf(info fs.FileInfo) stamp {
	s := stamp{mode: info.Mode()}
	// A folder's times follow its entries, which have stamps of their own.
	if !info.IsDir() {
		s.size = info.Size()
		s.modTime = info.ModTime().UnixNano()
		s.inode, s.changeTime = disk.Identity(info)
	}
	return s
}

// holdsData is false for a socket, a pipe or a device.
func holdsData(mode fs.FileMode) bool { return mode.Type()&^keptModeBits == 0 }

// logEnd is where a log ended when it was last saved or restored.
type logEnd struct {
	inode uint64
	size  int64
	// tail is a hash of its last bytes.
	tail uint64
}

func endOf(log io.ReaderAt, inode uint64, size int64) logEnd {
	const tailBytes = 4096
	tail := make([]byte, min(size, tailBytes))
	n, _ := log.ReadAt(tail, size-int64(len(tail))) // A short read gives another hash, as it should.
	return logEnd{inode: inode, size: size, tail: crc64.Checksum(tail[:n], crc64.MakeTable(crc64.ISO))}
}

// hasGrownInto tells a log that was appended to from one that was rewritten, at a cost that does not grow with the log.
func (e logEnd) hasGrownInto(now stamp, log io.ReaderAt) bool {
	return now.size > e.size && endOf(log, now.inode, e.size) == e
}
