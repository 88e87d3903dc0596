package snapshot

import (
	"hash/crc64"
	"io"
	"io/fs"

	"github.com/agentshim/agentshim/pkg/disk"
)

// keptModeBits are the bits of a file's mode that are stored.
const keptModeBits = fs.ModeDir | fs.ModeSymlink | fs.ModePerm | fs.ModeSticky

// stamp is the metadata of a file. It changes whenever the file does, so an unchanged file need not be read.
type stamp struct {
	mode                fs.FileMode
	size                int64
	modTime, changeTime int64
	inode               uint64
	// tail is a hash of the last bytes of a log. It is zero for other files.
	tail uint64
}

func stampOf(info fs.FileInfo) stamp {
	s := stamp{mode: info.Mode() & keptModeBits}
	// A folder's times follow its entries, which have stamps of their own.
	if !info.IsDir() {
		s.size = info.Size()
		s.modTime = info.ModTime().UnixNano()
		s.inode, s.changeTime = disk.Identity(info)
	}
	return s
}

// withTail returns the stamp with a hash of the last bytes before its size.
func (s stamp) withTail(file io.ReaderAt) stamp {
	const tailBytes = 4096
	tail := make([]byte, min(s.size, tailBytes))
	n, _ := file.ReadAt(tail, s.size-int64(len(tail))) // A short read gives another hash, as it should.
	s.tail = crc64.Checksum(tail[:n], crc64.MakeTable(crc64.ISO))
	return s
}

// hasGrownInto tells a log that was appended to from one that was rewritten, at a cost that does not grow with the log.
func (s stamp) hasGrownInto(now stamp, file io.ReaderAt) bool {
	return now.inode == s.inode && now.size > s.size && s.withTail(file).tail == s.tail
}
