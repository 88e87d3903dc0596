package snapshot

import (
	"context"
	"io/fs"
	"slices"

	"github.com/agentshim/agentshim/pkg/parallel"
)

// draft is the next pack of a chain, before it is stored.
type draft struct {
	scan    *Scan
	kind    saveKind
	packs   *packSet
	folders *unlocker
	pool    parallel.Pool

	// goesOn says that the pack continues the chain, whose manifest own is. For a new chain, own is empty.
	goesOn bool
	own    manifest
	// changes are in the order of comparePaths. unchanged has those that turned out to need no entry.
	changes, unchanged []*change
	deleted            []string
}

func (d *draft) isEmpty() bool { return len(d.changes)+len(d.deleted) == 0 }

// prepare finds out what the pack has to hold. It reads only the files whose content may be stored already.
func (d *draft) prepare(ctx context.Context, goesOn bool) error {
	known := d.scan.tree.baseline
	d.goesOn = goesOn
	d.own = manifest{}
	if goesOn {
		d.own = known.own
	}
	d.changes = nil
	d.unchanged = nil
	d.deleted = nil
	bases, err := d.packs.viewBases(ctx)
	if err != nil {
		return err
	}
	list := d.listScanned
	if !goesOn || known.isAssumed {
		list = d.listAll
	}
	if err := list(bases); err != nil {
		return err
	}
	if err := d.unlockFolders(); err != nil {
		return err
	}
	if err := d.reuseContents(ctx, bases); err != nil {
		return err
	}
	d.changes = slices.DeleteFunc(d.changes, func(c *change) bool {
		if !c.isGone && !c.isNoChange(d.ignoresTime(c)) {
			return false
		}
		if c.isGone && c.before != nil {
			d.deleted = append(d.deleted, c.Path)
		}
		d.unchanged = append(d.unchanged, c)
		return true
	})
	return nil
}

// listScanned takes the paths that the scan has found.
func (d *draft) listScanned(bases *view) error {
	for _, path := range d.scan.Changed() {
		inBase, err := bases.find(path)
		if err != nil {
			return err
		}
		d.list(path, d.scan.top.find(path), inBase)
	}
	return nil
}

// listAll compares the whole tree with its bases, and takes every path that is not known to be stored as it is.
func (d *draft) listAll(bases *view) error {
	files, err := bases.filesFrom("")
	if err != nil {
		return err
	}
	next, err := files.next()
	// takeUpTo returns the bases' file at a path, and lists the files before it, which are not on disk.
	takeUpTo := func(path string) (found *File) {
		for next != nil && (path == "" || comparePaths(next.Path, path) <= 0) {
			if next.Path == path {
				found = next
			} else {
				d.list(next.Path, nil, next)
			}
			next, err = files.next()
		}
		return found
	}
	hasBases := d.scan.tree.baseline.hasBasesOf(d.packs.layers)
	for path, n := range d.scan.top.below("") {
		if inBase := takeUpTo(path); !hasBases || !d.isStored(path, n, inBase) {
			d.list(path, n, inBase)
		}
	}
	takeUpTo("")
	for _, path := range d.scan.deleted {
		if d.own[path] != nil {
			d.deleted = append(d.deleted, path)
		}
	}
	slices.Sort(d.deleted)
	d.deleted = slices.Compact(d.deleted)
	return err
}

// isStored reports whether a file is untouched, and needs no entry in the draft.
func (d *draft) isStored(path string, n *node, inBase *File) bool {
	known := d.scan.tree.baseline
	if !n.looksLike(known.stamps.find(path)) {
		return false
	}
	if _, isOwn := known.own[path]; isOwn {
		return d.goesOn
	}
	if inBase == nil || inBase.Mode != n.stamp.mode&keptModeBits {
		return false
	}
	return n.isDir() || n.stamp.size == inBase.Size()+int64(len(inBase.Link))
}

// list adds a path to the draft. Its node is nil if it is not on disk.
func (d *draft) list(path string, n *node, inBase *File) {
	before, isOwn := d.own[path]
	if !isOwn {
		before = inBase
	}
	if n != nil {
		e := entry{Path: path, Mode: n.stamp.mode & keptModeBits, ModTime: n.stamp.modTime}
		d.changes = append(d.changes, &change{entry: e, node: n, before: before, inBase: inBase})
	} else if before != nil {
		d.deleted = append(d.deleted, path)
	}
}

// unlockFolders lets the changed files be read. It comes first, since the readers could not change modes concurrently.
func (d *draft) unlockFolders() error {
	const readable fs.FileMode = 0o500
	checked := map[string]bool{"": true}
	for _, c := range d.changes {
		for folder := folderOf(c.Path); !checked[folder]; folder = folderOf(folder) {
			checked[folder] = true
			if d.scan.top.find(folder).stamp.mode&readable == readable {
				continue
			}
			if err := d.folders.unlock(folder); err != nil && !isGone(err) {
				return err
			}
		}
	}
	return nil
}

// ignoresTime reports whether another modification time is no change. A base's own times are those of some other checkout,
// so they can tell nothing about a file that has no earlier stamp.
func (d *draft) ignoresTime(c *change) bool {
	if d.kind == saveBase || isGitIndex(c.Path) && c.inBase != nil {
		return true
	}
	earlier := d.scan.tree.baseline.stamps.find(c.Path)
	return c.before == c.inBase && (earlier == nil || earlier.stamp.isUnknown())
}

// entries returns the entries of a draft whose contents have been stored.
func (d *draft) entries() []entry {
	entries := make([]entry, 0, len(d.changes)+len(d.deleted))
	for _, path := range d.deleted {
		entries = append(entries, entry{Path: path, Deleted: true})
	}
	for _, c := range d.changes {
		if !c.isGone {
			entries = append(entries, c.entry)
		} else if c.before != nil {
			entries = append(entries, entry{Path: c.Path, Deleted: true})
		}
	}
	return entries
}
