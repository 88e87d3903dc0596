// Package diff stores the patches that git made of each turn, so that any gateway can serve them with
// no worker and no git. Each file's patch is stored once, however many later sets refer to it.
//
// docs/formats.md describes the stored form, and package envelope has the rules for changing it.
package diff

import (
	"bytes"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Set is a change set: what a conversation had changed when one of its turns ended.
type Set struct {
	// Tree is the ID of the git tree with the files at that time.
	Tree string
	// Turn is what that turn changed, and Total is what all turns have changed. Both are in git's order.
	Turn, Total []File
	// Originals are git packs with the Before versions of Total.
	// They are kept only for a folder of the user's and for a copy of one, where no commit may have those versions.
	// A set from the middle of a turn also has the Before versions of Turn here, for that turn to go on elsewhere.
	Originals []Piece

	// blobs hold the pieces. A Piece names its blob by the key in this map.
	blobs map[int]*blob.Ref
	// verbatim is empty unless the stored set has fields that this release does not know.
	verbatim verbatim
	// released is the set's own blob. It is set instead of all the above if the first release recorded the changes.
	released *blob.Ref
}

// IsCurrent reports whether the set is made of patches, and so has its exported fields filled in.
// A set from the first release is not. It offers only OriginalContents and ChangedPaths.
func (s *Set) IsCurrent() bool { return s.released == nil }

// File is one changed path.
type File struct {
	// Path need not be UTF-8.
	Path   string  `cbor:"1,keyasint"`
	Before Version `cbor:"2,keyasint"`
	After  Version `cbor:"3,keyasint"`
	Patch  Piece   `cbor:"4,keyasint"`
	// LeftOut, if set, says why there is no patch.
	LeftOut string `cbor:"5,keyasint,omitempty"`
	// Ignored says that the file counts as deleted only because git has come to ignore it. It is set with Originals.
	Ignored bool `cbor:"6,keyasint,omitempty"`
	// Content, if set, is the ID of an object in Originals with the bytes that After is a Git LFS pointer to.
	Content string `cbor:"7,keyasint,omitempty"`
}

// These are the values of File.LeftOut. They complete the words "left out" at the top of a patch.
const (
	TooLarge = "as too large (SHIM_MAX_DIFF_MB)"
	NoCopy   = "as git no longer has its contents"
)

// Version is an entry of a git tree. It is zero if the path does not exist.
type Version struct {
	Mode uint32 `cbor:"1,keyasint,omitempty"`
	ID   string `cbor:"2,keyasint,omitempty"`
}

// These are the git modes of the entries that are not regular files.
const (
	Symlink   uint32 = 0o120000
	Submodule uint32 = 0o160000
)

// IsRegular reports whether the version is a regular file, executable or not.
func (v Version) IsRegular() bool { return v.Mode != 0 && v.Mode != Symlink && v.Mode != Submodule }

// Piece locates one zstd frame in one of a set's blobs. The frame holds a file's patch, or a git pack.
type Piece struct {
	Blob   int   `cbor:"1,keyasint"`
	Offset int64 `cbor:"2,keyasint"`
	Length int64 `cbor:"3,keyasint"`
	// CRC is the CRC-32 of the compressed frame.
	CRC uint32 `cbor:"4,keyasint"`
	// Chars counts the characters of the content, so that a reader can skip the piece without fetching it.
	Chars int `cbor:"5,keyasint"`
}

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
