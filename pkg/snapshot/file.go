package snapshot

import (
	"context"
	"io"
	"io/fs"
	"slices"

	"github.com/agentshim/agentshim/pkg/disk"
)

// File is a regular file, a folder or a symbolic link in a stored tree.
type File struct {
	// Path is relative and uses slashes. It need not be UTF-8.
	Path string
	Mode fs.FileMode
	// ModTime is in Unix nanoseconds. It is zero for a folder.
	ModTime int64
	// Link is the target of a symbolic link.
	Link string
	// HardLink is the same for all the names of one file, and is empty if the file has only one.
	HardLink string
	// Holes are the holes of a sparse file, in order.
	Holes []disk.Range

	content content
	// reader is set for a file that Find, List or Walk has returned.
	reader *contentReader
}

// content says where the bytes of a regular file are, apart from its holes.
type content struct {
	// extents follow each other. A log has one for each save that appended to it.
	extents []extent
	// isPatched says instead that each extent after the first is a patch on the result of those before it.
	isPatched bool
}

// apply returns what an entry of the pack at a position makes of a file, which may be nil. It returns nil for a deletion.
func (e *entry) apply(before *File, at position, mount string) *File {
	if e.Deleted {
		return nil
	}
	file := &File{Path: join(mount, e.Path), Mode: e.Mode, ModTime: e.ModTime, Link: e.Link, Holes: e.holes()}
	if e.HardLink != "" {
		file.HardLink = join(mount, e.HardLink)
	}
	if e.Appends && before != nil && before.isPlain() {
		file.content.extents = slices.Clip(before.content.extents)
	}
	if e.Size == 0 {
		return file
	}
	for _, source := range e.Sources {
		file.content.extents = append(file.content.extents, source.in(at))
		file.content.isPatched = true
	}
	file.content.extents = append(file.content.extents, e.in(at))
	return file
}

// isPlain reports whether a file is regular, and is just its extents one after the other.
func (f *File) isPlain() bool { return f.Mode.IsRegular() && len(f.Holes) == 0 && !f.content.isPatched }

// Size returns the length of a regular file, with its holes, and 0 for a folder or a link.
func (f *File) Size() int64 {
	size := f.content.size()
	for _, hole := range f.Holes {
		size += hole.Length
	}
	return size
}

// Open streams the content of a regular file, until the context ends under which the file was found. If the content is not
// what was stored, the last read fails with blob.ErrDamaged. The files from one call must be read one at a time.
func (f *File) Open() io.ReadCloser {
	data := f.OpenData()
	if len(f.Holes) == 0 {
		return data
	}
	var parts []io.Reader
	var offset int64
	for _, hole := range f.Holes {
		parts = append(parts, io.LimitReader(data, hole.Offset-offset), io.LimitReader(zeros{}, hole.Length))
		offset = hole.End()
	}
	whole := io.MultiReader(append(parts, data)...)
	return readCloser{Reader: cancelable(f.reader.ctx, whole), Closer: data}
}

// OpenData is like Open, but leaves out the holes.
func (f *File) OpenData() io.ReadCloser { return f.reader.open(f.content) }

// parts returns the extents whose sizes and hashes describe the bytes, in order.
func (c content) parts() []extent {
	if c.isPatched {
		return c.extents[len(c.extents)-1:]
	}
	return c.extents
}

func (c content) size() int64 {
	var size int64
	for _, part := range c.parts() {
		size += part.Size
	}
	return size
}

// last returns the extent that was stored last, or zero if there is no content.
func (c content) last() extent {
	if len(c.extents) == 0 {
		return extent{}
	}
	return c.extents[len(c.extents)-1]
}

// ownBytes returns what the content takes in the chain on top. Extents in counted do not count again, and the others are added to it.
func (c content) ownBytes(counted map[extent]bool) int64 {
	var bytes int64
	for i, e := range c.extents {
		if e.Base != 0 || counted[e] {
			continue
		}
		counted[e] = true
		if c.isPatched && i > 0 {
			bytes += e.Length
		} else {
			bytes += e.Size
		}
	}
	return bytes
}

// upTo returns the content that the first n extents of a patched one make.
func (c content) upTo(n int) content { return content{extents: c.extents[:n], isPatched: n > 1} }

// isPrefixOf reports whether data starts with the stored bytes.
func (c content) isPrefixOf(ctx context.Context, data io.Reader) bool {
	for _, part := range c.parts() {
		_, sum, err := copyAndHash(ctx, io.Discard, io.LimitReader(data, part.Size))
		if err != nil || sum != part.SHA256 {
			return false
		}
	}
	return true
}

// manifest holds the last entry for each path of a chain, as a file, or as nil if the path was deleted.
type manifest map[string]*File

// apply updates the manifest with the entries of the next pack in its chain, which has that number.
func (m manifest) apply(entries []entry, pack int) {
	for i := range entries {
		e := &entries[i]
		m[e.Path] = e.apply(m[e.Path], position{pack: pack}, "")
	}
}
