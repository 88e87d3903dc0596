package snapshot

import (
	"crypto/sha256"
	"slices"
)

// change is a path that may differ from what is stored, on its way to becoming an entry.
type change struct {
	entry
	node *node
	// before is the stored file at the path, and inBase is that of the bases alone. Either may be nil.
	before, inBase *File

	// unread is how many of the file's last bytes are still to be stored. If they have been hashed, the entry has their digest.
	unread int64
	// prepared, if set, is stored in the file's place, and leaves the entry's digest as it is.
	prepared []byte
	// twin, if set, is an earlier change with the same content, which is stored for both.
	twin *change

	// isGone says that the file was deleted after the scan.
	isGone bool
	end    logEnd
}

// digest identifies the bytes of an extent.
type digest struct {
	size   int64
	sha256 [sha256.Size]byte
}

func (e extent) digest() digest { return digest{size: e.Size, sha256: e.SHA256} }

func (c *change) isPending() bool { return c.unread > 0 || c.prepared != nil }

func (c *change) pendingBytes() int64 { return c.unread + int64(len(c.prepared)) }

// isNoChange reports whether the entry would leave the stored file as it is.
func (c *change) isNoChange(ignoreTime bool) bool {
	before := c.before
	if before == nil || c.isPending() || c.twin != nil {
		return false
	}
	if c.Mode != before.Mode || c.Link != before.Link || c.HardLink != before.HardLink || !slices.Equal(c.holes(), before.Holes) {
		return false
	}
	if c.Mode.IsRegular() && c.ModTime != before.ModTime && !ignoreTime {
		return false
	}
	return c.Appends || len(before.content.parts()) <= 1 && c.digest() == before.content.last().digest()
}
