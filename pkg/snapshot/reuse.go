package snapshot

import (
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/agentshim/agentshim/pkg/disk"
)

const (
	// minSearchBytes is how much content a save must have for a search of all the bases to pay, as after a folder was moved.
	minSearchBytes = 256 << 10
	// minTwinBytes is the size from which equal files in one save are looked for, at the cost of reading them twice.
	minTwinBytes = 32 << 10
)

// catalog holds the stored contents that the files of a save may have.
type catalog struct {
	extents map[digest]extent
	// sizes holds those at which a file is worth hashing.
	sizes map[int64]bool
}

func (c catalog) add(file *File) {
	if file == nil || len(file.content.extents) != 1 {
		return
	}
	stored := file.content.last()
	// What a base has does not count against the limit, so that is preferred.
	if c.extents[stored.digest()].Base == 0 {
		c.extents[stored.digest()] = stored
		c.sizes[stored.Size] = true
	}
}

// reuseContents points the changes at contents that are stored already, or that another change will store.
func (d *draft) reuseContents(ctx context.Context, bases *view) error {
	d.groupHardLinks()
	known, err := d.readCatalog(bases)
	if err != nil {
		return err
	}
	err = d.eachChange(ctx, d.changes, func(files *opener, c *change) error { return d.examine(ctx, files, c, known) })
	if err != nil {
		return err
	}
	first := map[digest]*change{}
	for _, c := range d.changes {
		switch {
		case c.twin != nil: // It is a hard link, and its first name has been examined for it.
			c.takeContentOf(c.twin)
		case c.unread == 0 || c.Size == 0:
		case first[c.digest()] != nil:
			c.twin = first[c.digest()]
		default:
			first[c.digest()] = c
		}
	}
	return nil
}

// groupHardLinks relies on the change time, which all the names of a file share. So if one has changed, all have.
func (d *draft) groupHardLinks() {
	first := map[uint64]*change{}
	for _, c := range d.changes {
		if !c.node.hasHardLinks {
			continue
		}
		leader := first[c.node.stamp.inode]
		if leader == nil || !leader.node.looksLike(c.node) { // Inodes repeat on another file system.
			first[c.node.stamp.inode] = c
			continue
		}
		leader.HardLink = leader.Path
		c.HardLink = leader.Path
		c.twin = leader
	}
}

// takeContentOf makes a hard link share the content of the file's first name.
func (c *change) takeContentOf(leader *change) {
	if leader.isGone {
		c.twin = nil
		c.unread = c.node.stamp.size
		return
	}
	c.extent = leader.extent
	c.Holes = leader.Holes
	c.unread = leader.unread
	switch {
	case leader.twin != nil:
		c.twin = leader.twin
	case !leader.isPending():
		c.twin = nil
	}
}

func (d *draft) readCatalog(bases *view) (catalog, error) {
	known := catalog{extents: map[digest]extent{}, sizes: map[int64]bool{}}
	wanted := map[int64]bool{}
	var bytes int64
	for _, c := range d.changes {
		if !c.node.isRegular() || c.twin != nil {
			continue
		}
		size := c.node.stamp.size
		if wanted[size] && size >= minTwinBytes {
			known.sizes[size] = true
		}
		wanted[size] = true
		known.add(c.before)
		known.add(c.inBase)
		if !isGitIndex(c.Path) {
			bytes += size
		}
	}
	addIfWanted := func(file *File) error {
		if file != nil && wanted[file.Size()] {
			known.add(file)
		}
		return nil
	}
	for _, file := range d.own {
		_ = addIfWanted(file) // It cannot fail.
	}
	if bytes < minSearchBytes {
		return known, nil
	}
	return known, bases.each(addIfWanted)
}

// examine fills in all of a change that can be known without storing anything.
func (d *draft) examine(ctx context.Context, files *opener, c *change, known catalog) (err error) {
	if c.Mode.Type() == fs.ModeSymlink {
		c.Link, err = files.readLink(c.Path)
		return err
	}
	if !c.Mode.IsRegular() || c.twin != nil {
		return nil
	}
	size := c.node.stamp.size
	c.unread = size
	isSameSize := c.before != nil && c.before.Size() == size
	if !d.scan.tree.Logs && !isSameSize && !known.sizes[size] && c.node.allocated == size && !isGitIndex(c.Path) {
		return nil
	}
	return files.withFile(c.Path, c.Mode, func(file *os.File) error {
		if isDone, err := d.examineGitIndex(ctx, c, file); isDone || err != nil {
			return err
		}
		c.findHoles(file)
		if d.scan.tree.Logs {
			c.end = endOf(file, c.node.stamp.inode, size)
		}
		if kept := d.storedPrefix(ctx, c, file); kept > 0 {
			c.Appends = true
			c.unread = size - kept
			return nil
		}
		return c.lookUp(ctx, file, known)
	})
}

func (c *change) findHoles(file *os.File) {
	if c.node.allocated == c.node.stamp.size {
		return
	}
	for _, hole := range disk.Holes(file, c.node.stamp.size) {
		c.Holes = append(c.Holes, [2]int64{hole.Offset, hole.Length})
		c.unread -= hole.Length
	}
}

// storedPrefix returns how many of a log's first bytes the chain has already.
func (d *draft) storedPrefix(ctx context.Context, c *change, file *os.File) int64 {
	before := d.own[c.Path]
	if !d.scan.tree.Logs || before == nil || !before.isPlain() || c.HardLink != "" || len(c.Holes) > 0 {
		return 0
	}
	end := d.scan.tree.baseline.logEnds[c.Path]
	if end.size == before.Size() && end.hasGrownInto(c.node.stamp, file) {
		return before.Size()
	}
	// Only the mode or the time may have changed.
	if before.Size() == c.unread && before.content.isPrefixOf(ctx, io.NewSectionReader(file, 0, c.unread)) {
		return before.Size()
	}
	return 0
}

// lookUp hashes a file if its content may be known, and takes the stored content if it is.
func (c *change) lookUp(ctx context.Context, file *os.File, known catalog) error {
	if c.unread == 0 || !known.sizes[c.unread] {
		return nil
	}
	size, sum, err := copyAndHash(ctx, io.Discard, c.unreadData(file))
	if err != nil || size != c.unread {
		return err
	}
	c.extent = extent{Size: size, SHA256: sum}
	if stored, ok := known.extents[c.digest()]; ok {
		c.extent = stored
		c.unread = 0
	}
	return nil
}

func (c *change) unreadData(file *os.File) io.Reader {
	if len(c.Holes) > 0 {
		return dataOf(file, c.holes(), c.node.stamp.size)
	}
	return io.NewSectionReader(file, c.node.stamp.size-c.unread, c.unread)
}
