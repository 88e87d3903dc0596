package snapshot

import (
	"context"
	"os"
	"slices"
)

// Scan is a tree as it is on disk now, and how that differs from what is stored.
type Scan struct {
	// LeftOut has the ignored paths that will not be saved, in order: the folders that Tree.LeaveOut names, and Dropped.
	LeftOut []string
	// Dropped has the ignored folders and files that do not fit, in order.
	Dropped []string

	tree *Tree
	root *os.Root
	// top holds just what is to be saved.
	top *node
	// excess is how far small ignored files may take the tree past its limit.
	excess int64
	// changed and deleted are in the order of comparePaths.
	changed, deleted []string
}

// Scan walks the folder, and finds what has changed. It reads no file. The caller must close the result.
//
// tracks reports whether git would track a file, or anything in a folder. What it would, and any .git beside that, is always
// saved. Of the rest, untouched set-up output and the folders that LeaveOut names are not, and anything else is while it fits.
// tracks is asked only when its answer matters, and never concurrently. If it is nil, nothing is dropped for its size.
// Sockets, pipes and devices hold no data, and are passed over.
func (t *Tree) Scan(ctx context.Context, tracks func(path string) bool) (*Scan, error) {
	root, err := t.open()
	if err != nil {
		return nil, err
	}
	scan := &Scan{tree: t, root: root}
	s := &scanner{Scan: scan, pool: t.newPool(), tracks: tracks}
	if err := s.walk(ctx); err != nil {
		scan.Close()
		return nil, err
	}
	scan.LeftOut = append(scan.LeftOut, scan.Dropped...)
	slices.Sort(scan.LeftOut)
	slices.Sort(scan.Dropped)
	compareFolders("", t.baseline.stamps, scan.top, func(path string, _, now *node) {
		if now == nil {
			scan.deleted = append(scan.deleted, path)
		} else {
			scan.changed = append(scan.changed, path)
		}
	})
	return scan, nil
}

// Changed returns the paths that may differ from the stored ones, including those that were deleted.
func (s *Scan) Changed() []string { return slices.Concat(s.changed, s.deleted) }

// Close releases the folder.
func (s *Scan) Close() { _ = s.root.Close() }
