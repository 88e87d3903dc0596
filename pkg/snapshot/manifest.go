package snapshot

import (
	"cmp"
	"crypto/sha256"
	"io"
	"io/fs"
	"maps"
	"slices"
)

// Manifest describes a stored tree. Its keys are relative paths with slashes.
type Manifest map[string]*File

// File is a regular file, a folder or a symbolic link in a Manifest.
type File struct {
	Path string
	Mode fs.FileMode
	// ModTime is in Unix nanoseconds. It is zero for a folder.
	ModTime int64
	// Link is the target of a symbolic link.
	Link string

	// extents are the content of a regular file, in order. A log has one for each save that appended to it.
	extents []extent
	reader  *Reader
}

// extent is a run of a file's bytes, stored as one zstd frame.
type extent struct {
	// size and sha256 describe the bytes before compression.
	size   int64
	sha256 [sha256.Size]byte
	// offset and length locate the frame in the pack's contents.
	offset, length int64
	// pack is the number of a pack. The first in a chain is 1.
	pack int
}

// apply updates the manifest with the entries of the next pack in its chain, which has that number.
func (m Manifest) apply(entries []entry, pack int) {
	for _, e := range entries {
		if e.Deleted {
			delete(m, e.Path)
			continue
		}
		file := &File{Mode: e.Mode, ModTime: e.ModTime, Link: e.Link}
		if before := m[e.Path]; e.Appends && before != nil {
			file.extents = slices.Clip(before.extents)
		}
		if e.Size > 0 {
			added := extent{size: e.Size, sha256: [sha256.Size]byte(e.SHA256), offset: e.Offset, length: e.Length, pack: pack}
			file.extents = append(file.extents, added)
		}
		m[e.Path] = file
	}
}

// InStoredOrder returns the paths in the order that reads each pack once, from its start to its end.
// A folder comes before the paths in it.
func (m Manifest) InStoredOrder() []string {
	return slices.SortedFunc(maps.Keys(m), func(a, b string) int {
		return cmp.Or(cmp.Compare(m[a].lastPack(), m[b].lastPack()), cmp.Compare(a, b))
	})
}

// lastPack returns the number of the pack that holds the end of the file, or 0 if the file has no content.
func (f *File) lastPack() int {
	if len(f.extents) == 0 {
		return 0
	}
	return f.extents[len(f.extents)-1].pack
}

// Size returns the length of a regular file, and 0 for a folder or a link.
func (f *File) Size() int64 {
	var size int64
	for _, e := range f.extents {
		size += e.size
	}
	return size
}

// isPrefixOf reports whether content starts with the stored bytes.
func (f *File) isPrefixOf(content io.ReaderAt) bool {
	var offset int64
	for _, e := range f.extents {
		_, sum, err := copyAndHash(io.Discard, io.NewSectionReader(content, offset, e.size))
		if err != nil || sum != e.sha256 {
			return false
		}
		offset += e.size
	}
	return true
}
