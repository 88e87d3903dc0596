package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

const maxFiles = 1_000_000

// Scan is a tree as it is on disk now, and how that differs from what is stored.
type Scan struct {
	// LeftOut has the paths of the folders that were skipped because they can be rebuilt, in order.
	LeftOut []string
	// Dropped has those of LeftOut that did not fit.
	Dropped []string

	tree   *Tree
	root   *os.Root
	stamps map[string]stamp
	// size is the sum of the files' sizes.
	size int64
	// changed and deleted are sorted.
	changed, deleted []string
}

// walk fills in the scan.
func (s *Scan) walk(keep func(dir string) bool) error {
	err := disk.Walk(s.root, "", func(_ *os.Root, path string, info fs.FileInfo) error {
		if !s.tree.includes(path) {
			return fs.SkipDir
		}
		if s.tree.mayLeaveOut(path, info) && !keep(path) {
			s.LeftOut = append(s.LeftOut, path)
			return fs.SkipDir
		}
		if info.Mode().Type()&^keptModeBits != 0 { // It is a socket, a pipe or a device.
			return nil
		}
		return s.add(path, stampOf(info))
	})
	if err != nil {
		return err
	}
	for path := range s.tree.baseline.manifest {
		if _, ok := s.stamps[path]; !ok {
			s.deleted = append(s.deleted, path)
		}
	}
	slices.Sort(s.changed)
	slices.Sort(s.deleted)
	slices.Sort(s.LeftOut)
	return nil
}

func (s *Scan) add(path string, now stamp) error {
	if len(s.stamps) == maxFiles {
		return fmt.Errorf("it holds more than %d files", maxFiles)
	}
	before, known := s.tree.baseline.stamps[path]
	now.tail = before.tail // A scan reads no file. Save hashes the tail again if the file has changed.
	if !known || before != now {
		s.changed = append(s.changed, path)
	}
	s.stamps[path] = now
	s.size += now.size
	return nil
}

// Changed returns the paths that may differ from the stored ones, including those that were deleted.
func (s *Scan) Changed() []string { return slices.Concat(s.changed, s.deleted) }

// Close releases the folder.
func (s *Scan) Close() { _ = s.root.Close() }

// Saved is the result of a save.
type Saved struct {
	Chain job.Chain
	// Replaces is set if the save replaced a chain with a new one, and is the first blob of the new chain.
	// Once Chain is committed, the blobs that the owner stored before that one may be deleted.
	Replaces *blob.Ref
	// Bytes is how much the save wrote to the blob store.
	Bytes int64
}

// Save is Tree.Save for a tree that has been scanned already.
func (s *Scan) Save(ctx context.Context, layers Layers) (Saved, error) {
	chain := layers.Chain
	if err := s.checkSize(); err != nil {
		return Saved{}, err
	}
	stored := s.tree.baseline.manifest
	isUnchanged := stored != nil && len(s.changed)+len(s.deleted) == 0
	isStillEmpty := chain.Head == nil && len(s.stamps) == 0
	if isUnchanged || isStillEmpty {
		return Saved{Chain: chain}, nil
	}
	if stored != nil && !isWasteful(chain, s.size) {
		saved, _, err := s.appendPack(ctx, chain, stored, s.changed, s.deleted)
		return saved, err
	}
	saved, firstBlob, err := s.appendPack(ctx, job.Chain{}, Manifest{}, slices.Sorted(maps.Keys(s.stamps)), nil)
	if err != nil {
		return Saved{}, err
	}
	if chain.Head != nil {
		saved.Replaces = firstBlob
	}
	return saved, nil
}

// isWasteful reports whether a chain has too many packs for a quick restore, or too many dead bytes.
// Both limits grow with the tree, so the cost of storing a large tree again is spread over many saves.
func isWasteful(chain job.Chain, liveBytes int64) bool {
	maxPacks := 128 + liveBytes/(256<<10)
	maxBytes := 2*liveBytes + (8 << 20)
	return int64(chain.Packs) >= maxPacks || chain.Bytes > maxBytes
}

// appendPack adds a pack with these paths to a chain, whose files are those in stored, and makes the result the tree's baseline.
// It also returns the first blob of the pack.
func (s *Scan) appendPack(ctx context.Context, chain job.Chain, stored Manifest, changed, deleted []string) (Saved, *blob.Ref, error) {
	pack := newPackWriter(ctx, s.tree.Blobs, s.tree.Owner, len(changed)+len(deleted))
	for _, path := range deleted {
		pack.add(entry{Path: path, Deleted: true})
	}
	files := packer{
		root:   s.root,
		stamps: s.stamps,
		before: baseline{manifest: stored, stamps: s.tree.baseline.stamps},
		logs:   s.tree.Logs,
		pack:   pack,
	}
	for _, path := range changed {
		packed, err := files.add(path)
		if err != nil {
			return Saved{}, nil, err
		}
		s.stamps[path] = packed
	}
	extended, err := pack.finish(chain)
	if err != nil {
		return Saved{}, nil, err
	}
	stored.apply(pack.index.Entries, extended.Packs)
	s.tree.baseline = baseline{manifest: stored, stamps: s.stamps}
	return Saved{Chain: extended, Bytes: extended.Stored - chain.Stored}, cmp.Or(pack.index.Data, extended.Head), nil
}

func (s *Scan) checkSize() error {
	limit := s.tree.MaxBytes
	if limit <= 0 || s.size <= limit {
		return nil
	}
	return fmt.Errorf("it holds %d MiB and the limit is %d MiB (SHIM_MAX_WORKSPACE_MB); the largest paths are %s",
		s.size>>20, limit>>20, s.describeLargest())
}

// describeLargest lists the three largest files or folders at the top of the tree.
func (s *Scan) describeLargest() string {
	sizes := map[string]int64{}
	for path, file := range s.stamps {
		top, _, _ := strings.Cut(path, "/")
		sizes[top] += file.size
	}
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	var largest []string
	for _, name := range names[:min(len(names), 3)] {
		largest = append(largest, fmt.Sprintf("%q (%d MiB)", name, sizes[name]>>20))
	}
	return strings.Join(largest, ", ")
}
