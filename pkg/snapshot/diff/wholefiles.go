package diff

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/format1"
)

// wholeFiles is a change set as the first release recorded it. It has no patches, but each changed file before and after one turn.
type wholeFiles struct {
	Changes []wholeChange `cbor:"1,keyasint,omitempty"`
	// TooLarge are the changed paths whose contents exceeded the limit, and were not stored.
	TooLarge []string `cbor:"2,keyasint,omitempty"`

	// parent is the set of the last earlier turn that changed anything. A copy has none, because it is the sum of all turns.
	parent *blob.Ref
}

// wholeChange is one changed path. Before or After is nil if the path did not exist then.
type wholeChange struct {
	Path   string   `cbor:"1,keyasint"`
	Before *Content `cbor:"2,keyasint,omitzero"`
	After  *Content `cbor:"3,keyasint,omitzero"`
}

// Content is a file with its git mode. The content of a symbolic link is its target.
type Content struct {
	Mode    uint32 `cbor:"1,keyasint"`
	Content []byte `cbor:"2,keyasint,omitempty"`
}

func decodeFormat1(stored []byte) (*wholeFiles, error) {
	old, err := format1.DecodeChangeSet(stored)
	if err != nil {
		return nil, err
	}
	changes := make([]wholeChange, len(old.Changes))
	for i, c := range old.Changes {
		changes[i] = wholeChange{Path: c.Path, Before: (*Content)(c.Before), After: (*Content)(c.After)}
	}
	return &wholeFiles{Changes: changes, TooLarge: old.TooLarge, parent: old.Parent}, nil
}

// isNoChange reports whether the path is the same before and after.
func (c wholeChange) isNoChange() bool {
	if c.Before == nil || c.After == nil {
		return c.Before == c.After
	}
	return c.Before.Mode == c.After.Mode && bytes.Equal(c.Before.Content, c.After.Content)
}

// sinceStart returns the sum of this set and all before it, sorted by path.
func (w *wholeFiles) sinceStart(ctx context.Context, blobs blob.Store) (*wholeFiles, error) {
	changes := map[string]wholeChange{}
	tooLarge := map[string]bool{}
	set := w
	for set != nil {
		for _, c := range set.Changes {
			if later, ok := changes[c.Path]; ok {
				c.After = later.After
			}
			changes[c.Path] = c
		}
		for _, path := range set.TooLarge {
			tooLarge[path] = true
		}
		parent, err := Load(ctx, blobs, set.parent)
		if err != nil {
			return nil, err
		}
		set = parent.wholeFiles
	}
	total := &wholeFiles{TooLarge: slices.Sorted(maps.Keys(tooLarge))}
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		if !tooLarge[path] && !changes[path].isNoChange() {
			total.Changes = append(total.Changes, changes[path])
		}
	}
	return total, nil
}

// readPatch is Read for this kind of set.
func (w *wholeFiles) readPatch(ctx context.Context, blobs blob.Store, scope Scope, offset, size int) (string, error) {
	set := w
	if scope == SinceStart {
		total, err := w.sinceStart(ctx, blobs)
		if err != nil {
			return "", err
		}
		set = total
	}
	patch := set.render(utf8.UTFMax*offset + size)
	return patch[len(job.CutChars(patch, offset)):], nil
}

// OriginalContents returns each changed path as it was before the conversation changed it, or nil if it did not exist.
// It returns nothing for a current set, which has its originals in Total and Originals.
func (s *Set) OriginalContents(ctx context.Context, blobs blob.Store) (map[string]*Content, error) {
	if s.IsCurrent() {
		return nil, nil
	}
	total, err := s.wholeFiles.sinceStart(ctx, blobs)
	if err != nil {
		return nil, err
	}
	originals := map[string]*Content{}
	for _, c := range total.Changes {
		originals[c.Path] = c.Before
	}
	return originals, nil
}

// ChangedPaths returns all the paths that the conversation has changed, whichever release recorded the set.
func (s *Set) ChangedPaths(ctx context.Context, blobs blob.Store) (map[string]bool, error) {
	changed := map[string]bool{}
	if s.IsCurrent() {
		for _, file := range s.Total {
			changed[file.Path] = true
		}
		return changed, nil
	}
	total, err := s.wholeFiles.sinceStart(ctx, blobs)
	if err != nil {
		return nil, err
	}
	for _, path := range total.TooLarge {
		changed[path] = true
	}
	for _, c := range total.Changes {
		changed[c.Path] = true
	}
	return changed, nil
}
