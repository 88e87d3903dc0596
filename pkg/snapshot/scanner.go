package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/parallel"
)

const (
	// maxNewFiles is how many files a tree may gain before a scan asks git which of them are ignored.
	maxNewFiles = 20_000
	// maxIgnoredFiles is the most files that an ignored folder may hold and still fit.
	maxIgnoredFiles = 100_000
	// maxListedFiles bounds the names in the folders that git tracks, whether they are ignored or not.
	maxListedFiles = 4 * maxFiles
	// ignoredShare is the part of a tree's limit that ignored files always get. A scan can only overestimate the rest,
	// as it does after a large folder was moved, and that must not cost a file such as .env.
	ignoredShare = 64
)

var errTooLarge = fmt.Errorf("it holds more than %d files", maxFiles)

// scanner chooses what a Scan saves.
type scanner struct {
	*Scan
	pool parallel.Pool

	// mu guards tracks, ignored, and the lists of the Scan.
	mu     sync.Mutex
	tracks func(path string) bool
	// ignored holds the topmost ignored folders and files, once the tree has turned out not to fit.
	ignored map[string]*node
}

// walk first tries to take everything, which is the usual case and needs little help from git.
func (s *scanner) walk(ctx context.Context) error {
	known := s.tree.baseline.stamps
	w := &walker{pool: s.pool, maxFiles: maxFiles, keep: s.keep}
	if s.tracks != nil {
		w.maxFiles = min(known.count()+s.tree.marks.outputFiles()+maxNewFiles, maxFiles)
	}
	top, err := w.walkTop(ctx, s.root, known)
	switch {
	case errors.Is(err, errTooManyFiles) && s.tracks == nil:
		return errTooLarge
	case errors.Is(err, errTooManyFiles):
		return s.walkWhatFits(ctx)
	case err != nil:
		return err
	}
	s.top = s.withoutOutput(top)
	if s.tracks == nil || s.fits(s.top) {
		return nil
	}
	return s.walkWhatFits(ctx)
}

// keep chooses the entries that may be saved.
func (s *scanner) keep(_ *os.Root, path string, info fs.FileInfo) (bool, error) {
	if !holdsData(info.Mode()) || !s.tree.includes(path, info) {
		return false, nil
	}
	if !s.tree.mayLeaveOut(path, info) || s.isTracked(path) {
		return true, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.LeftOut = append(s.LeftOut, path)
	return false, nil
}

func (s *scanner) isTracked(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tracks != nil && s.tracks(path)
}

// fits reports whether a tree is within its limit. It weighs only what is stored and what has changed, and not the bases.
func (s *scanner) fits(top *node) bool {
	limit := s.tree.MaxBytes
	if _, allBytes := top.measure(); limit <= 0 || allBytes <= limit {
		return true
	}
	scale := s.newScale()
	var bytes int64
	for path := range s.tree.baseline.own {
		if n := top.find(path); n.looksLike(s.tree.baseline.stamps.find(path)) {
			bytes += scale.weighFile(path, n)
		}
	}
	compareFolders("", s.tree.baseline.stamps, top, func(path string, _, now *node) { bytes += scale.weighFile(path, now) })
	return bytes <= limit
}

// walkWhatFits walks each ignored folder on its own, so that it can give up a huge one early, and drops the largest.
func (s *scanner) walkWhatFits(ctx context.Context) error {
	s.LeftOut = nil
	s.ignored = map[string]*node{}
	w := &walker{pool: s.pool, maxFiles: maxListedFiles}
	w.keep = func(dir *os.Root, path string, info fs.FileInfo) (bool, error) {
		isKept, err := s.keep(dir, path, info)
		if !isKept || inGitFolder(path) || s.isTracked(path) {
			return isKept, err
		}
		return false, s.walkIgnored(ctx, dir, path, info)
	}
	tracked, err := w.walkTop(ctx, s.root, s.tree.baseline.stamps)
	if errors.Is(err, errTooManyFiles) || err == nil && tracked.count() > maxFiles {
		return errTooLarge
	}
	if err != nil {
		return err
	}
	s.top = s.dropLargest(s.withoutOutput(tracked.with(s.ignored)))
	return nil
}

func (s *scanner) walkIgnored(ctx context.Context, dir *os.Root, path string, info fs.FileInfo) error {
	w := &walker{pool: s.pool, maxFiles: maxIgnoredFiles + s.tree.marks.output[path].count(), keep: s.keep}
	found, err := w.walkEntry(ctx, dir, path, info)
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, errTooManyFiles) {
		s.Dropped = append(s.Dropped, path)
		return nil
	}
	s.ignored[path] = found
	return err
}

// dropLargest returns the tree with only the ignored paths that fit beside the rest, taken from the smallest up.
func (s *scanner) dropLargest(top *node) *node {
	dropped := map[string]*node{}
	for path := range s.ignored {
		dropped[path] = nil
	}
	tracked := top.with(dropped)
	scale := s.newScale()
	limit := s.tree.MaxBytes
	freeFiles := maxFiles - tracked.count()
	freeBytes := limit - scale.weigh("", tracked)
	excess := max(limit/ignoredShare-freeBytes, 0)
	freeBytes += excess

	weights := map[string]int64{}
	for _, path := range sortedPaths(s.ignored) {
		if found := top.find(path); found != nil {
			weights[path] = scale.weigh(path, found)
		}
	}
	byWeight := func(a, b string) int { return cmp.Or(cmp.Compare(weights[a], weights[b]), comparePaths(a, b)) }
	for _, path := range slices.SortedFunc(maps.Keys(weights), byWeight) {
		files := 1 + top.find(path).count()
		if files > freeFiles || limit > 0 && weights[path] > freeBytes {
			s.Dropped = append(s.Dropped, path)
			continue
		}
		delete(dropped, path)
		freeFiles -= files
		freeBytes -= weights[path]
		s.excess = min(s.excess+weights[path], excess)
	}
	return top.with(dropped)
}

// scale estimates what files will count against a tree's limit. It takes a changed file as new content.
type scale struct {
	baseline baseline
	// extents and inodes hold what has been counted.
	extents map[extent]bool
	inodes  map[uint64]bool
}

func (s *scanner) newScale() scale {
	return scale{baseline: s.tree.baseline, extents: map[extent]bool{}, inodes: map[uint64]bool{}}
}

// weigh returns the bytes for the node at a path, with all that it holds.
func (s scale) weigh(path string, n *node) int64 {
	bytes := s.weighFile(path, n)
	for innerPath, inner := range n.below(path) {
		bytes += s.weighFile(innerPath, inner)
	}
	return bytes
}

func (s scale) weighFile(path string, n *node) int64 {
	switch {
	case !n.isRegular():
		return 0
	case n.looksLike(s.baseline.stamps.find(path)):
		if stored := s.baseline.own[path]; stored != nil {
			return stored.content.ownBytes(s.extents)
		}
		return 0
	case n.hasHardLinks && s.inodes[n.stamp.inode]:
		return 0
	case n.hasHardLinks:
		s.inodes[n.stamp.inode] = true
	}
	return n.allocated
}
