package snapshot

import (
	"io/fs"
	"os"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
)

// Tree is a folder on this disk, and what is known to be stored of it. Whatever the folder holds,
// nothing outside Anchor is read or written. It is not safe for concurrent use.
type Tree struct {
	Blobs blob.Store
	// Owner owns the tree's blobs.
	Owner string
	// Anchor is a folder that an agent cannot replace, and Dir is the tree's path inside it.
	Anchor, Dir string
	// Logs says that the files mostly grow at their end, so that only their new bytes are stored.
	Logs bool
	// LeaveOut names folders that are not stored, unless a Scan is told to keep them.
	LeaveOut []string
	// Only, if set, holds patterns for the names at the top that belong to the tree.
	Only []string
	// MaxBytes, unless zero, bounds the sum of the files' sizes.
	MaxBytes int64

	// stored is nil until a Save or a Restore, and stamps says how its files looked on disk then.
	stored Manifest
	stamps map[string]stamp
}

// stamp changes whenever a file does.
type stamp struct {
	mode                fs.FileMode
	size                int64
	modTime, changeTime int64
	inode               uint64
	// tail is a hash of the last bytes of a log.
	tail uint64
}

const keptModeBits = fs.ModeDir | fs.ModeSymlink | fs.ModePerm | fs.ModeSticky

func stampOf(info fs.FileInfo) stamp {
	s := stamp{mode: info.Mode() & keptModeBits}
	if !info.IsDir() { // a folder's times follow its entries, which are looked at anyway
		s.size = info.Size()
		s.modTime = info.ModTime().UnixNano()
		s.inode, s.changeTime = disk.Identity(info)
	}
	return s
}

// open opens the tree's folder, and creates it if need be.
func (t *Tree) open() (*os.Root, error) {
	anchor, err := os.OpenRoot(t.Anchor)
	if err != nil {
		return nil, err
	}
	defer anchor.Close()
	if err := anchor.MkdirAll(t.Dir, 0o700); err != nil {
		return nil, err
	}
	return anchor.OpenRoot(t.Dir)
}
