// Package diff stores what each turn changed, as the files before and after, and turns that into
// patches. Whole files are kept, so that the changes of many turns add up without a worker.
package diff

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/packing"
)

// Set and the types in it are a file format: gob inside zstd.
type Set struct {
	Format int
	// Parent is the set of the context's last turn that changed anything.
	Parent  *job.Blob
	Changes []Change
	// TooLarge are the paths that changed, and whose contents did not fit the limit.
	TooLarge []string
}

// Change is one path. Before or After is nil where it is absent.
type Change struct {
	Path          string
	Before, After *Version
}

// Version is a file, or a link with its target as the content.
type Version struct {
	// Mode is one of git's three.
	Mode    uint32
	Content []byte
}

// The modes of a Version.
const (
	Regular    uint32 = 0o100644
	Executable uint32 = 0o100755
	Symlink    uint32 = 0o120000
)

// ModeOf returns the mode that git would give a file.
func ModeOf(mode fs.FileMode) uint32 {
	switch {
	case mode.Type() == fs.ModeSymlink:
		return Symlink
	case mode&0o100 != 0:
		return Executable
	}
	return Regular
}

// Add adds a change, unless it is none.
func (s *Set) Add(c Change) {
	if c.Before == c.After || c.Before != nil && c.After != nil && c.Before.Mode == c.After.Mode && bytes.Equal(c.Before.Content, c.After.Content) {
		return
	}
	s.Changes = append(s.Changes, c)
}

// Paths returns all that changed, in order.
func (s *Set) Paths() []string {
	paths := slices.Clone(s.TooLarge)
	for _, c := range s.Changes {
		paths = append(paths, c.Path)
	}
	slices.Sort(paths)
	return paths
}

// Append stores the set as the new head of a chain.
func (s Set) Append(ctx context.Context, b *bus.Bus, owner string, chain job.Chain) (job.Chain, error) {
	s.Format, s.Parent = job.Format, chain.Head
	blob := b.NewBlob(ctx, owner)
	if err := packing.Encode(blob, s); err != nil {
		return chain, err
	}
	head, err := blob.Finish()
	if err != nil {
		return chain, err
	}
	return job.Chain{Head: head, Packs: chain.Packs + 1, Stored: chain.Stored + head.Size}, nil
}

// Load reads one turn's set, or with sinceStart the sum of it and all before it. No head is no change.
func Load(ctx context.Context, b *bus.Bus, head *job.Blob, sinceStart bool) (sum Set, err error) {
	changes, tooLarge := map[string]Change{}, map[string]bool{}
	for head != nil {
		var set Set
		if err := packing.Read(ctx, b, head, &set, &set.Format); err != nil {
			return sum, err
		}
		for _, c := range set.Changes {
			if later, ok := changes[c.Path]; ok {
				c.After = later.After
			}
			changes[c.Path] = c
		}
		for _, path := range set.TooLarge {
			tooLarge[path] = true
		}
		if head = set.Parent; !sinceStart {
			break
		}
	}
	sum.TooLarge = slices.Sorted(maps.Keys(tooLarge))
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		if !tooLarge[path] {
			sum.Add(changes[path])
		}
	}
	return sum, nil
}
