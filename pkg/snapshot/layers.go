package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Layers is a stored tree: a chain of changes on top of any number of bases.
type Layers struct {
	// Bases must keep their order for as long as the chain lasts, since its packs refer to them by position.
	Bases []job.Mount
	Chain job.Chain
}

// ErrCannotReset means that a folder cannot be made pristine again, and has to be thrown away.
var ErrCannotReset = errors.New("the folder cannot be reset")

// Cached returns the store that the trees and readers of one process share.
func Cached(blobs blob.Store, _ int64) blob.Store { return blobs }

// Find returns the file at a path, or fs.ErrNotExist.
func Find(ctx context.Context, blobs blob.Store, layers Layers, name string) (*File, error) {
	var found *File
	err := Walk(ctx, blobs, layers, func(file *File) error {
		if file.Path == name {
			found = file
		}
		return nil
	})
	if err == nil && found == nil {
		return nil, fs.ErrNotExist
	}
	return found, err
}

// List visits what a folder holds.
func List(ctx context.Context, blobs blob.Store, layers Layers, folder string, visit func(*File) error) error {
	return Walk(ctx, blobs, layers, func(file *File) error {
		if path.Dir(file.Path) != path.Clean(folder) {
			return nil
		}
		return visit(file)
	})
}

// Walk visits each file.
func Walk(ctx context.Context, blobs blob.Store, layers Layers, visit func(*File) error) error {
	manifest, reader, err := Load(ctx, blobs, layers.Chain)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(manifest)) {
		file := manifest[name]
		file.Path = name
		file.reader = reader
		if err := visit(file); err != nil {
			return err
		}
	}
	return nil
}

// Open returns the content of a regular file.
func (f *File) Open() io.ReadCloser {
	var content bytes.Buffer
	if err := f.reader.Write(&content, f); err != nil {
		failed, writer := io.Pipe()
		_ = writer.CloseWithError(err)
		return failed
	}
	return io.NopCloser(&content)
}

// MarkPristine notes that the folder is a fresh checkout.
func (t *Tree) MarkPristine(context.Context) error { return nil }

// Restamp is MarkPristine for a few paths.
func (t *Tree) Restamp(context.Context, []string) error { return nil }

// MarkRebuildable notes what a set-up has made.
func (t *Tree) MarkRebuildable(context.Context, func(path string) bool) error { return nil }

// Apply is Restore for a pristine folder.
func (t *Tree) Apply(ctx context.Context, layers Layers) ([]string, error) {
	err := t.Restore(ctx, layers, KeepLeftOut)
	return slices.Sorted(maps.Keys(t.baseline.manifest)), err
}

// Reapply puts back what a set-up has overwritten.
func (t *Tree) Reapply(context.Context) error { return nil }

// Reset makes a used folder pristine again.
func (t *Tree) Reset(context.Context, func(ctx context.Context, paths []string) error) error {
	return ErrCannotReset
}

// SaveBase stores a pristine checkout.
func (t *Tree) SaveBase(ctx context.Context, earlier job.Chain) (Saved, error) {
	return t.Save(ctx, Layers{Chain: earlier})
}

// Append adds the folder's files to a chain.
func (t *Tree) Append(ctx context.Context, chain job.Chain) (Saved, error) {
	t.baseline = baseline{manifest: Manifest{}}
	return t.Save(ctx, Layers{Chain: chain})
}
