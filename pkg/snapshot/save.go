package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// Saved is the outcome of a Save.
type Saved struct {
	Chain job.Chain
	// Replaces, if set, is the first blob of a new chain. What its owner stored before it may be
	// deleted once Chain is committed.
	Replaces *blob.Ref
	// Bytes is how much was written to the bus.
	Bytes int64
}

// Save stores what has changed since the last Save or Restore, which must have been of chain.
// Without either, or when the chain has grown wasteful, it stores everything and starts a new one.
func (t *Tree) Save(ctx context.Context, chain job.Chain) (Saved, error) {
	scan, err := t.Scan(func(string) bool { return false })
	if err != nil {
		return Saved{}, err
	}
	defer scan.Close()
	return scan.Save(ctx, chain)
}

// Save is Tree.Save for a tree that has been scanned already.
func (s *Scan) Save(ctx context.Context, chain job.Chain) (_ Saved, err error) {
	t := s.tree
	root := s.root
	stamps := s.stamps
	changed := s.changed
	deleted := s.deleted
	if t.MaxBytes > 0 && s.size > t.MaxBytes {
		return Saved{}, fmt.Errorf("it holds %d MiB and the limit is %d MiB (SHIM_MAX_WORKSPACE_MB); the largest paths are %s", s.size>>20, t.MaxBytes>>20, largest(stamps))
	}
	if t.stored != nil && len(changed)+len(deleted) == 0 || chain.Head == nil && len(stamps) == 0 {
		return Saved{Chain: chain}, nil
	}
	stored := t.stored
	previous := chain.Head
	if stored == nil || isWasteful(chain, s.size) {
		stored = Manifest{}
		chain = job.Chain{}
		changed = slices.Sorted(maps.Keys(stamps))
		deleted = nil
	}

	writer := newPackWriter(ctx, t.Blobs, t.Owner)
	for _, at := range deleted {
		writer.add(entry{Path: at, Deleted: true})
	}
	for _, at := range changed {
		if stamps[at], err = t.addFile(writer, root, at, stamps, stored[at]); err != nil {
			return Saved{}, err
		}
	}
	var saved Saved
	if saved.Chain, err = writer.finish(chain); err != nil {
		return Saved{}, err
	}
	saved.Bytes = saved.Chain.Stored - chain.Stored
	if previous != nil && chain.Head == nil {
		saved.Replaces = cmp.Or(writer.index.Data, saved.Chain.Head)
	}
	stored.apply(writer.index.Entries, saved.Chain.Packs)
	t.stored = stored
	t.stamps = stamps
	return saved, nil
}

// isWasteful bounds both the reads of a restore and the dead bytes in a chain, in proportion to
// the tree, so that rewriting a large tree is spread over many saves.
func isWasteful(chain job.Chain, liveBytes int64) bool {
	return int64(chain.Packs) >= 128+liveBytes/(256<<10) || chain.Bytes > 2*liveBytes+(8<<20)
}

// addFile adds one path to the pack, and returns the stamp to remember it by.
func (t *Tree) addFile(writer *packWriter, root *os.Root, at string, stamps map[string]stamp, stored *File) (stamp, error) {
	now := stamps[at]
	e := entry{Path: at, Mode: now.mode, ModTime: now.modTime}
	err := reach(root, path.Dir(at), stamps, func() (err error) {
		switch now.mode.Type() {
		case fs.ModeDir:
			return nil
		case fs.ModeSymlink:
			e.Link, err = root.Readlink(at)
			return err
		}
		return readFile(root, at, now.mode, func(file *os.File) error {
			from := t.storedPrefix(file, t.stamps[at], now, stored)
			e.Appends = from > 0
			if t.Logs {
				now.tail = tailHash(file, now.size)
			}
			e, err = writer.withContent(e, io.NewSectionReader(file, from, now.size-from))
			return err
		})
	})
	writer.add(e)
	return now, err
}

// reach runs use while each folder on the way to dir can be entered.
func reach(root *os.Root, dir string, stamps map[string]stamp, use func() error) error {
	if dir == "." {
		return use()
	}
	return reach(root, path.Dir(dir), stamps, func() error { return disk.WithAccess(root, dir, stamps[dir].mode, 0o500, use) })
}

func readFile(root *os.Root, at string, mode fs.FileMode, use func(*os.File) error) error {
	return disk.WithAccess(root, at, mode, 0o400, func() error {
		// Without O_NONBLOCK, a pipe put in the file's place would hold the worker for ever.
		file, err := root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		return errors.Join(use(file), file.Close())
	})
}

// storedPrefix returns how many of the file's first bytes are stored already.
func (t *Tree) storedPrefix(file *os.File, before, now stamp, stored *File) int64 {
	switch {
	case stored == nil || !stored.Mode.IsRegular():
		return 0
	case t.Logs && now.inode == before.inode && now.size > before.size && tailHash(file, before.size) == before.tail,
		stored.Size() == now.size && stored.isPrefixOf(file):
		return stored.Size()
	}
	return 0
}

// tailHash tells a log that grew from one that was rewritten, at a cost that stays flat as it grows.
func tailHash(file io.ReaderAt, end int64) uint64 {
	tail := make([]byte, min(end, 4096))
	n, _ := file.ReadAt(tail, end-int64(len(tail))) // a short read gives another hash, as it should
	return crc64.Checksum(tail[:n], crc64.MakeTable(crc64.ISO))
}
