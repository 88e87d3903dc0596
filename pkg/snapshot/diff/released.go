package diff

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/format1"
)

// pathBytes is what a releasedPatch takes for each path, besides its name.
const pathBytes = 256

// releasedPatch is the patch of sets of format 1, which the first release wrote. Such a set has no patches, but each changed file
// before and after one turn. The patch notes only where the files are, and loads a few of them at a time.
type releasedPatch struct {
	ctx   context.Context
	blobs blob.Store
	// changes may include paths that have come back to what they were.
	changes []locatedChange
	// tooLarge are the changed paths whose contents exceeded the limit, and were not stored.
	tooLarge []string
}

type locatedChange struct {
	path          string
	before, after location
}

// location is a file in a set. Its Version is nil if the path did not exist.
type location struct {
	set *blob.Ref
	*format1.Version
}

func unlimited(int64) error { return nil }

func openReleased(ctx context.Context, blobs blob.Store, head *blob.Ref, scope Scope, reserve func(int64) error) (*releasedPatch, error) {
	changes := map[string]locatedChange{}
	tooLarge := map[string]bool{}
	for head != nil {
		set, err := scanReleased(ctx, blobs, head, reserve)
		if err != nil {
			return nil, err
		}
		for _, c := range set.Changes {
			change := locatedChange{path: c.Path, before: location{head, c.Before}, after: location{head, c.After}}
			if later, ok := changes[c.Path]; ok {
				change.after = later.after
			}
			changes[c.Path] = change
		}
		for _, path := range set.TooLarge {
			tooLarge[path] = true
		}
		if scope == Turn {
			break
		}
		head = set.Parent
	}
	patch := &releasedPatch{ctx: ctx, blobs: blobs, tooLarge: slices.Sorted(maps.Keys(tooLarge))}
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		if !tooLarge[path] {
			patch.changes = append(patch.changes, changes[path])
		}
	}
	return patch, reserve(patch.peakBytes())
}

// scanReleased also verifies the set, so that later reads of its contents need not.
func scanReleased(ctx context.Context, blobs blob.Store, head *blob.Ref, reserve func(int64) error) (*format1.ChangeIndex, error) {
	stored := blob.NewReader(ctx, blobs, head)
	plain, err := openFrame(stored)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	// Memory is reserved in growing steps, since a refusal makes the caller begin again.
	var used, reserved int64
	var refusal error
	set, err := format1.ScanChangeSet(plain, func(path string) error {
		used += pathBytes + int64(len(path))
		if used > reserved {
			refusal = reserve(2*used - reserved)
			reserved = 2 * used
		}
		return refusal
	})
	if refusal != nil {
		return nil, refusal
	}
	if err == nil {
		_, err = io.Copy(io.Discard, stored)
	}
	return set, envelope.Classify(err)
}

func (p *releasedPatch) Size() int64 {
	var size int64
	for _, c := range p.changes {
		size += pathBytes + c.size()
	}
	return size + int64(len(p.tooLarge))*pathBytes
}

func (p *releasedPatch) Write(out io.Writer) error {
	page := asPage(out)
	for _, path := range p.tooLarge {
		if _, err := io.WriteString(page, leftOutLine(path, TooLarge)); err != nil {
			return err
		}
	}
	return p.eachChange(page.IsFull, func(c wholeChange) error { return c.writePatch(page) })
}

func (p *releasedPatch) EachChange(visit func(Change)) error {
	for _, path := range p.tooLarge {
		visit(Change{Path: path})
	}
	for _, c := range p.changes {
		existed := c.before.Version != nil
		exists := c.after.Version != nil
		if existed || exists {
			visit(Change{Path: c.path, IsAdded: !existed, IsDeleted: !exists})
		}
	}
	return nil
}

func (p *releasedPatch) Only(path string) Patch {
	part := *p
	part.changes = slices.DeleteFunc(slices.Clone(p.changes), func(c locatedChange) bool { return c.path != path })
	part.tooLarge = slices.DeleteFunc(slices.Clone(p.tooLarge), func(other string) bool { return other != path })
	return &part
}

// OriginalContents returns each changed path as it was before the conversation changed it, or nil if it did not exist.
// It returns nothing for a current set, which has its originals in Total and Originals.
func (s *Set) OriginalContents(ctx context.Context, blobs blob.Store) (map[string]*Content, error) {
	if s.IsCurrent() {
		return nil, nil
	}
	originals := map[string]*Content{}
	_, err := s.eachReleasedChange(ctx, blobs, func(c wholeChange) { originals[c.path] = c.before })
	return originals, err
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
	tooLarge, err := s.eachReleasedChange(ctx, blobs, func(c wholeChange) { changed[c.path] = true })
	for _, path := range tooLarge {
		changed[path] = true
	}
	return changed, err
}

// eachReleasedChange visits the sum of a set of format 1 and all before it.
func (s *Set) eachReleasedChange(ctx context.Context, blobs blob.Store, visit func(wholeChange)) (tooLarge []string, err error) {
	total, err := openReleased(ctx, blobs, s.released, SinceStart, unlimited)
	if err != nil {
		return nil, err
	}
	return total.tooLarge, total.eachChange(wholeText{}.IsFull, func(c wholeChange) error {
		visit(c)
		return nil
	})
}
