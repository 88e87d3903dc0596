package snapshot

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
)

// These are about the most memory that a call takes, with one of its files open. The indexes are not counted, since Cached
// bounds them. An index from before format 3 has no pages, and is decoded whole.
const (
	// ReadBytes is for Find and List.
	ReadBytes = 3 << 20
	// WalkBytes is for Walk, which also holds a batch of files, and may meet one that is stored as a patch.
	WalkBytes = 12 << 20
)

// walkBatch is how many files Walk sorts by where they are stored.
const walkBatch = 4096

// Find returns the file at a clean, relative path, or fs.ErrNotExist. It follows no link.
func Find(ctx context.Context, blobs blob.Store, layers Layers, path string) (*File, error) {
	tree, err := newPackSet(blobs, layers).viewAll(ctx)
	if err != nil {
		return nil, err
	}
	file, err := tree.find(path)
	if err != nil {
		return nil, err
	}
	if file == nil {
		return nil, fs.ErrNotExist
	}
	file.reader = tree.pages
	return file, nil
}

// List visits what a folder holds, by name. The top is "" or ".". A path that is no folder holds nothing.
func List(ctx context.Context, blobs blob.Store, layers Layers, folder string, visit func(*File) error) error {
	tree, err := newPackSet(blobs, layers).viewAll(ctx)
	if err != nil {
		return err
	}
	prefix := folder + "/"
	if folder == "" || folder == "." {
		prefix = ""
	}
	files, err := tree.filesFrom(prefix)
	if err != nil {
		return err
	}
	for {
		file, err := files.next()
		if file == nil || !strings.HasPrefix(file.Path, prefix) {
			return err
		}
		file.reader = tree.pages
		if err := visit(file); err != nil {
			return err
		}
		if err := files.skipTo(after(file.Path)); err != nil {
			return err
		}
	}
}

// Walk visits each file, a folder before what it holds, and otherwise in an order that is cheap to read.
func Walk(ctx context.Context, blobs blob.Store, layers Layers, visit func(*File) error) error {
	packs := newPackSet(blobs, layers)
	tree, err := packs.viewAll(ctx)
	if err != nil {
		return err
	}
	// The pages have another reader, so that neither makes the other lose its buffer.
	reader := newContentReader(ctx, packs)
	var batch []*File
	flush := func() error {
		slices.SortStableFunc(batch, inStoredOrder)
		for _, file := range batch {
			file.reader = reader
			if err := visit(file); err != nil {
				return err
			}
		}
		batch = batch[:0]
		return nil
	}
	err = tree.each(func(file *File) error {
		batch = append(batch, file)
		if len(batch) < walkBatch {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// inStoredOrder sorts files so that each pack is read once, from its start to its end. Those without content come first.
func inStoredOrder(a, b *File) int {
	first := a.content.last()
	second := b.content.last()
	return cmp.Or(cmp.Compare(first.Base, second.Base), cmp.Compare(first.Pack, second.Pack), cmp.Compare(first.Offset, second.Offset))
}
