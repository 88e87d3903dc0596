package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// BuildBytes is about the most memory that a Builder takes: a compressor, a buffered frame, a page, and the chunks on their way.
const BuildBytes = 12 << 20

const (
	// These two are Linux's limits, so a tree beyond them could not be restored.
	maxPathBytes = 4095
	maxNameBytes = 255
	// maxAllPathBytes bounds the paths and the links' targets of a built tree together, and so its index.
	maxAllPathBytes = 128 << 20
)

// ErrBadTree is wrapped by the error for files that a Builder does not take.
var ErrBadTree = errors.New("the files cannot be stored")

// ComparePaths orders paths as a Builder takes them: by name, with all that a folder holds right after the folder.
func ComparePaths(a, b string) int { return comparePaths(a, b) }

// Builder stores files that come as a stream, and lie on no disk, as a chain of one pack. It trusts nothing about them,
// and its memory does not grow with them. It is not safe for concurrent use, and of no use after an error.
type Builder struct {
	pack *packWriter
	// pages have been stored, and pending are the entries for the next.
	pages        []page
	pending      []entry
	pendingBytes int64
	// last is the entry that was added last.
	last entry

	files        int
	pathBytes    int
	contentBytes int64
}

// NewBuilder returns a builder that writes blobs of that owner. If it is abandoned, they stay until the owner is deleted.
func NewBuilder(ctx context.Context, blobs blob.Store, owner string) *Builder {
	return &Builder{pack: newPackWriter(ctx, blobs, owner)}
}

// Add stores a folder, a link, or a regular file with the size bytes that content gives. It goes by the file's Path, Mode,
// ModTime and Link. Files must come in the order of ComparePaths, and each folder above a file must have been added.
func (b *Builder) Add(file File, content io.Reader, size int64) error {
	if err := b.check(file); err != nil {
		return fmt.Errorf("%w: %q %w", ErrBadTree, job.CutBytes(file.Path, maxNameBytes), err)
	}
	added := entry{Path: file.Path, Mode: file.Mode & (fs.ModeType | fs.ModePerm), ModTime: file.ModTime}
	switch file.Mode.Type() {
	case fs.ModeDir:
		added.ModTime = 0
	case fs.ModeSymlink:
		added.Link = file.Link
	default:
		var err error
		if added.extent, err = b.pack.addFrame(io.LimitReader(content, size), size); err != nil {
			return err
		}
	}
	b.last = added
	b.files++
	b.pathBytes += len(added.Path) + len(added.Link)
	b.contentBytes += added.Size
	b.pending = append(b.pending, added)
	b.pendingBytes += memoryOf([]entry{added})
	if len(b.pending) < pageEntries && b.pendingBytes < pageBytes {
		return nil
	}
	return b.storePage()
}

// check says what is wrong with the next file, as the rest of a sentence that begins with its path.
func (b *Builder) check(file File) error {
	kind := file.Mode.Type()
	switch {
	case !IsCleanPath(file.Path):
		return fmt.Errorf("is no clean, relative path of at most %d bytes", maxPathBytes)
	case kind != 0 && kind != fs.ModeDir && kind != fs.ModeSymlink:
		return errors.New("is neither a file, a folder nor a link")
	case kind == fs.ModeSymlink && (file.Link == "" || len(file.Link) > maxPathBytes || strings.ContainsRune(file.Link, 0)):
		return errors.New("is a link to no valid path")
	case comparePaths(b.last.Path, file.Path) >= 0:
		return errors.New("comes twice, or out of order")
	case !b.hasFolder(folderOf(file.Path)):
		return errors.New("lies in no folder that came before it")
	case b.files == maxFiles:
		return fmt.Errorf("is past the limit of %d files", maxFiles)
	case b.pathBytes > maxAllPathBytes:
		return fmt.Errorf("is past the limit of %d MiB for all paths together", maxAllPathBytes>>20)
	}
	return nil
}

// hasFolder reports whether the next file may lie in a folder. In the given order, that is the last entry or a folder above it.
func (b *Builder) hasFolder(folder string) bool {
	if folder == b.last.Path {
		return folder == "" || b.last.Mode.IsDir()
	}
	return isWithin(b.last.Path, folder)
}

// IsCleanPath reports whether a path is relative, has only plain names between its slashes, and is short enough for any Linux.
// Unlike fs.ValidPath, it does not ask for UTF-8.
func IsCleanPath(path string) bool {
	isBad := func(name string) bool { return name == "" || name == "." || name == ".." || len(name) > maxNameBytes }
	return len(path) <= maxPathBytes && !strings.ContainsRune(path, 0) && !slices.ContainsFunc(strings.Split(path, "/"), isBad)
}

func (b *Builder) storePage() error {
	pages, err := b.pack.addPages(b.pending)
	b.pages = append(b.pages, pages...)
	b.pending = b.pending[:0]
	b.pendingBytes = 0
	return err
}

// Finish makes the pack durable, and returns its chain. That is zero if no file was added.
func (b *Builder) Finish() (job.Chain, error) {
	if b.files == 0 {
		return job.Chain{}, nil
	}
	if len(b.pages) == 0 {
		return b.pack.finish(job.Chain{}, b.pending)
	}
	if err := b.storePage(); err != nil {
		return job.Chain{}, err
	}
	return b.pack.storeIndex(job.Chain{Bytes: b.contentBytes}, index{Pages: b.pages})
}
