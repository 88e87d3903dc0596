package snapshot

import (
	"context"
	"fmt"
	"os"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/parallel"
)

// store writes the draft as the next pack of a chain, and returns the longer chain.
func (d *draft) store(ctx context.Context, chain job.Chain) (job.Chain, error) {
	pack := newPackWriter(ctx, d.scan.tree.Blobs, d.scan.tree.Owner)
	add := func(files *opener, c *change) error { return c.addTo(pack, files) }

	var firsts, twins []*change
	for _, c := range d.changes {
		if c.twin != nil {
			twins = append(twins, c)
		} else if c.isPending() {
			firsts = append(firsts, c)
		}
	}
	if err := d.eachChange(ctx, firsts, add); err != nil {
		return job.Chain{}, err
	}
	// A process that outlived the turn may have changed a file since it was hashed. Its twins are then stored themselves.
	var orphans []*change
	for _, c := range twins {
		isSame := c.digest() == c.twin.digest() || c.HardLink == c.twin.Path
		if isSame && !c.twin.isGone {
			c.extent = c.twin.extent
		} else {
			orphans = append(orphans, c)
		}
	}
	if err := d.eachChange(ctx, orphans, add); err != nil {
		return job.Chain{}, err
	}
	return pack.finish(chain, d.entries())
}

// addTo stores what is pending of a change.
func (c *change) addTo(pack *packWriter, files *opener) error {
	if c.prepared != nil {
		added, err := pack.addBytes(c.prepared)
		c.Offset = added.Offset
		c.Length = added.Length
		return err
	}
	return files.withFile(c.Path, c.Mode, func(file *os.File) (err error) {
		c.extent, err = pack.addFrame(c.unreadData(file), c.unread)
		if err == nil && c.Size < c.unread && len(c.Holes) > 0 {
			return fmt.Errorf("%q shrank while it was being saved", c.Path)
		}
		return err
	})
}

// eachChange calls do for the changes, on all cores. A file that has been deleted since the scan is no failure.
func (d *draft) eachChange(ctx context.Context, changes []*change, do func(*opener, *change) error) error {
	const runBytes = 2 << 20
	runs := splitIntoRuns(changes, runBytes, func(c *change) int64 { return c.node.allocated })
	return parallel.Each(ctx, d.pool, runs, func(run []*change) error {
		files := &opener{root: d.scan.root}
		defer files.close()
		for _, c := range run {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			err := do(files, c)
			if err != nil && !c.isDeleted(files, err) {
				return err
			}
			c.isGone = err != nil
		}
		return nil
	})
}

// isDeleted tells a file that is gone from a store that has failed with a like error.
func (c *change) isDeleted(files *opener, err error) bool {
	if !isGone(err) {
		return false
	}
	_, err = files.stamp(c.Path)
	return isGone(err)
}

// splitIntoRuns cuts a list of files into runs of about the same work, each for one goroutine.
func splitIntoRuns[T any](files []T, runBytes int64, bytesOf func(T) int64) [][]T {
	// Opening a file costs about as much as reading this much of it.
	const openBytes = 4 << 10
	var runs [][]T
	var start int
	var bytes int64
	for i, file := range files {
		bytes += openBytes + bytesOf(file)
		if bytes >= runBytes || i == len(files)-1 {
			runs = append(runs, files[start:i+1])
			start = i + 1
			bytes = 0
		}
	}
	return runs
}
