// Package snapshot stores a file tree on the bus as a chain of immutable packs, and brings it back.
//
// A pack is an index and the file contents that it adds. The index is gob inside zstd; it names
// the pack before it by hash, and lists what changed since. Each content is its own zstd frame
// with its own hash, so one file can be read without the rest.
package snapshot

import (
	"crypto/sha256"
	"io/fs"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
)

const format = 1

// index and entry are a file format: gob matches their fields by name.
type index struct {
	Format  int
	Parent  *blob.Ref
	Entries []entry
	// The contents lie in Inline when they are small, which makes the pack a single write.
	Inline []byte
	Data   *blob.Ref
}

type entry struct {
	// Path is relative and uses slashes. It is bytes, not always UTF-8.
	Path    string
	Deleted bool
	Mode    fs.FileMode
	ModTime int64 // Unix nanoseconds
	Link    string
	// Appends says that Content continues the file instead of replacing it.
	Appends bool
	Content extent
}

// extent is a run of a file's bytes, and where its frame lies in the pack's contents.
type extent struct {
	Size           int64
	SHA256         [sha256.Size]byte
	Offset, Length int64
}

// Manifest is a stored tree, by path.
type Manifest map[string]*File

// File is a file, folder or link in a Manifest.
type File struct {
	Mode    fs.FileMode
	ModTime int64
	Link    string
	parts   []part
}

type part struct {
	extent
	source *source
}

// source is where one pack's contents lie.
type source struct {
	// number counts from the start of the chain.
	number     int
	head, data *blob.Ref
}

// Size is the length of a regular file.
func (f *File) Size() (size int64) {
	for _, p := range f.parts {
		size += p.Size
	}
	return size
}

func (m Manifest) apply(entries []entry, from *source) {
	for _, e := range entries {
		if e.Deleted {
			delete(m, e.Path)
			continue
		}
		file := &File{Mode: e.Mode, ModTime: e.ModTime, Link: e.Link}
		if before := m[e.Path]; e.Appends && before != nil {
			file.parts = before.parts
		}
		if e.Content.Size > 0 {
			file.parts = append(slices.Clip(file.parts), part{extent: e.Content, source: from})
		}
		m[e.Path] = file
	}
}
