// Package diff stores the patches that git made of each turn, so that any gateway can serve them with
// no worker and no git. Each file's patch is stored once, however many later sets name it.
package diff

import (
	"bytes"
	"context"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

// format is the version of the sets that are written.
const format = 2

// Set is what a conversation had changed when one of its turns ended. With the types in it, it is a
// file format: gob inside zstd.
type Set struct {
	Format int
	// Tree is git's name for the files at that time.
	Tree string
	// Turn is what that turn changed, and Total what all turns have. Both are in git's order.
	Turn, Total []File
	// Originals are git packs with the Before versions of Total. They are kept only for a folder of
	// the user's, where nothing else need hold those.
	Originals []Piece
	// Blobs hold the pieces, by the number that those give.
	Blobs map[int]*blob.Ref

	// v1 is set in place of all the above if the stored set has format 1.
	v1 *setV1
}

// File is one changed path.
type File struct {
	Path          string
	Before, After Version
	Patch         Piece
	// LeftOut, if set, says why there is no patch.
	LeftOut string
}

// Why a file has no patch.
const (
	TooLarge = "as too large (SHIM_MAX_DIFF_MB)"
	NoCopy   = "as git no longer has its contents"
)

// Version is an entry of a git tree. It is zero where the path is absent.
type Version struct {
	Mode uint32
	ID   string
}

// The modes that need other treatment than a file's.
const (
	Symlink   uint32 = 0o120000
	Submodule uint32 = 0o160000
)

// Piece locates one zstd frame in a blob.
type Piece struct {
	Blob           int
	Offset, Length int64
	// CRC is that of the frame, and Chars counts the characters in it, so that a reader can pass over it.
	CRC   uint32
	Chars int
}

// Load reads a set without its pieces. No head is an empty set.
func Load(ctx context.Context, blobs blob.Store, head *blob.Ref) (*Set, error) {
	set := &Set{}
	if head == nil {
		return set, nil
	}
	stored, err := blob.Read(ctx, blobs, head)
	if err != nil {
		return nil, err
	}
	if err := packing.Decode(stored, set, &set.Format, format); err != nil {
		return nil, err
	}
	if set.Format == 1 {
		set.v1 = &setV1{}
		err = packing.Decode(stored, set.v1, &set.v1.Format, 1)
	}
	return set, err
}

// IsCurrent reports whether the set has the format that is written now.
func (s *Set) IsCurrent() bool { return s.v1 == nil }

// Paths returns the files' paths.
func Paths(files []File) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.Path
	}
	return paths
}

// IsText reports whether content can be shown, and sent as JSON, as it is.
func IsText(content []byte) bool { return utf8.Valid(content) && !bytes.ContainsRune(content, 0) }
