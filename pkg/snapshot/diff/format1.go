package diff

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

// setV1 is a change set of format 1, which held each changed file whole, before and after one turn.
type setV1 struct {
	Format int
	// Parent is the set of the context's last turn that changed anything.
	Parent  *blob.Ref
	Changes []changeV1
	// TooLarge are the paths that changed, and whose contents did not fit the limit.
	TooLarge []string
}

// changeV1 is one path. Before or After is nil where it is absent.
type changeV1 struct {
	Path          string
	Before, After *Content
}

// Content is a file, or a link with its target as the content.
type Content struct {
	Mode    uint32
	Content []byte
}

func (c changeV1) isNone() bool {
	if c.Before == nil || c.After == nil {
		return c.Before == c.After
	}
	return c.Before.Mode == c.After.Mode && bytes.Equal(c.Before.Content, c.After.Content)
}

// sum adds the set to all those before it.
func (s *setV1) sum(ctx context.Context, blobs blob.Store) (*setV1, error) {
	changes := map[string]changeV1{}
	tooLarge := map[string]bool{}
	for set := s; ; {
		for _, c := range set.Changes {
			if later, ok := changes[c.Path]; ok {
				c.After = later.After
			}
			changes[c.Path] = c
		}
		for _, path := range set.TooLarge {
			tooLarge[path] = true
		}
		if set.Parent == nil {
			break
		}
		parent := &setV1{}
		if err := packing.Read(ctx, blobs, set.Parent, parent, &parent.Format, 1); err != nil {
			return nil, err
		}
		set = parent
	}
	sum := &setV1{Format: 1, TooLarge: slices.Sorted(maps.Keys(tooLarge))}
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		if !tooLarge[path] && !changes[path].isNone() {
			sum.Changes = append(sum.Changes, changes[path])
		}
	}
	return sum, nil
}

// OriginalContents returns, for a set of format 1, each changed path as it was before the conversation
// changed it, or nil where it was absent. A later set names its originals in Total instead.
func (s *Set) OriginalContents(ctx context.Context, blobs blob.Store) (map[string]*Content, error) {
	if s.v1 == nil {
		return nil, nil
	}
	sum, err := s.v1.sum(ctx, blobs)
	if err != nil {
		return nil, err
	}
	originals := map[string]*Content{}
	for _, c := range sum.Changes {
		originals[c.Path] = c.Before
	}
	return originals, nil
}

// ChangedPaths returns all that the conversation has changed, from a set of either format.
func (s *Set) ChangedPaths(ctx context.Context, blobs blob.Store) (map[string]bool, error) {
	paths := Paths(s.Total)
	if s.v1 != nil {
		sum, err := s.v1.sum(ctx, blobs)
		if err != nil {
			return nil, err
		}
		paths = sum.TooLarge
		for _, c := range sum.Changes {
			paths = append(paths, c.Path)
		}
	}
	changed := map[string]bool{}
	for _, path := range paths {
		changed[path] = true
	}
	return changed, nil
}
