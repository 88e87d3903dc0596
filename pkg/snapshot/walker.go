package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/parallel"
)

// errTooManyFiles ends a walk as soon as it has met more files than its limit.
var errTooManyFiles = errors.New("too many files")

// walker stamps the files of a folder. It follows no link, and also enters folders whose mode forbids that.
type walker struct {
	pool     parallel.Pool
	maxFiles int
	// keep, if set, chooses the entries of each folder. It is called concurrently.
	keep func(dir *os.Root, path string, info fs.FileInfo) (bool, error)

	files atomic.Int64
}

// walkTop returns the node for an open folder. It shares what is unchanged with an earlier node for that folder.
func (w *walker) walkTop(ctx context.Context, root *os.Root, earlier *node) (*node, error) {
	info, err := root.Stat(".")
	if err != nil {
		return nil, err
	}
	top := new(nodeOf(info))
	return top, w.readEntries(ctx, root, "", top, earlier)
}

// walkEntry returns the node for one entry of dir, with all that it holds.
func (w *walker) walkEntry(ctx context.Context, dir *os.Root, path string, info fs.FileInfo) (*node, error) {
	entry := new(nodeOf(info))
	if !info.IsDir() {
		return entry, nil
	}
	return entry, w.enter(ctx, dir, path, entry, nil)
}

// enter fills in the node of a folder, which is an entry of dir.
func (w *walker) enter(ctx context.Context, dir *os.Root, path string, folder, earlier *node) error {
	return disk.WithAccess(dir, folder.name, folder.stamp.mode, 0o500, func() error {
		inner, err := dir.OpenRoot(folder.name)
		if errors.Is(err, fs.ErrNotExist) { // It was deleted after it was stamped, which the next walk will see.
			return nil
		}
		if err != nil {
			return err
		}
		defer inner.Close()
		return w.readEntries(ctx, inner, path, folder, earlier)
	})
}

func (w *walker) readEntries(ctx context.Context, dir *os.Root, path string, folder, earlier *node) error {
	names, err := w.readNames(ctx, dir)
	if err != nil {
		return err
	}
	folder.children = make([]node, 0, len(names))
	var subfolders []*node
	for _, name := range names {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		info, err := w.stat(dir, path, name)
		if err != nil {
			return err
		}
		if info == nil {
			continue
		}
		folder.children = append(folder.children, nodeOf(info))
		if info.IsDir() {
			subfolders = append(subfolders, &folder.children[len(folder.children)-1])
		}
	}
	err = parallel.Each(ctx, w.pool, subfolders, func(inner *node) error {
		return w.enter(ctx, dir, join(path, inner.name), inner, earlier.child(inner.name))
	})
	folder.shareEntries(earlier)
	return err
}

// stat returns nil for an entry that is not kept, or that was deleted after its folder was listed.
func (w *walker) stat(dir *os.Root, path, name string) (fs.FileInfo, error) {
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil || w.keep == nil {
		return info, err
	}
	if isKept, err := w.keep(dir, join(path, name), info); !isKept {
		return nil, err
	}
	return info, nil
}

// readNames returns the sorted names in a folder. It reads them in batches, so that a huge folder is given up early.
func (w *walker) readNames(ctx context.Context, dir *os.Root) ([]string, error) {
	const batchNames = 4096
	listing, err := disk.OpenToRead(dir, ".")
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	var names []string
	for ctx.Err() == nil {
		batch, err := listing.Readdirnames(batchNames)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if w.files.Add(int64(len(batch))) > int64(w.maxFiles) {
			return nil, errTooManyFiles
		}
		names = append(names, batch...)
		if len(batch) < batchNames { // Readdirnames returns fewer only at the end.
			slices.Sort(names)
			return slices.Compact(names), nil // A name that is renamed meanwhile may be listed twice.
		}
	}
	return nil, context.Cause(ctx)
}
