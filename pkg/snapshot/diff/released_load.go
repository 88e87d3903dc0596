package diff

import (
	"bytes"
	"cmp"
	"io"
	"iter"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
)

const (
	// batchBytes is how much content is loaded at once, unless one file has more. Each batch reads its sets from their start.
	batchBytes = 8 << 20
	// Comparing two texts takes this many copies of them, and this much for each line.
	comparisonCopies    = 4
	comparisonLineBytes = 100
)

// wholeChange is one changed path. Before or after is nil if the path did not exist then.
type wholeChange struct {
	path          string
	before, after *Content
}

// Content is a file with its git mode. The content of a symbolic link is its target.
type Content struct {
	Mode    uint32
	Content []byte
}

func (l location) size() int64 {
	if l.Version == nil {
		return 0
	}
	return l.Size
}

func (c locatedChange) size() int64 { return c.before.size() + c.after.size() }

// comparisonBytes returns the memory that making the change's patch takes, besides its contents.
func (c locatedChange) comparisonBytes() int64 {
	if c.before.size() == 0 || c.after.size() == 0 {
		return 0
	}
	return comparisonCopies*c.size() + comparisonLineBytes*(c.before.Lines+c.after.Lines)
}

func (p *releasedPatch) batches() iter.Seq[[]locatedChange] {
	return func(yield func([]locatedChange) bool) {
		for rest := p.changes; len(rest) > 0; {
			count := 1
			for size := rest[0].size(); count < len(rest) && size+rest[count].size() <= batchBytes; count++ {
				size += rest[count].size()
			}
			if !yield(rest[:count]) {
				return
			}
			rest = rest[count:]
		}
	}
}

// peakBytes returns the memory that the costliest batch takes.
func (p *releasedPatch) peakBytes() int64 {
	var peak int64
	for batch := range p.batches() {
		var contents, comparison int64
		for _, c := range batch {
			contents += c.size()
			comparison = max(comparison, c.comparisonBytes())
		}
		peak = max(peak, contents+comparison)
	}
	return peak
}

// eachChange visits each path that really differs, with its contents, until isDone says so.
func (p *releasedPatch) eachChange(isDone func() bool, visit func(wholeChange) error) error {
	for batch := range p.batches() {
		if isDone() {
			break
		}
		changes, err := p.load(batch)
		if err != nil {
			return err
		}
		for _, c := range slices.DeleteFunc(changes, wholeChange.isNoChange) {
			if err := visit(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// isNoChange reports whether the path is the same before and after.
func (c wholeChange) isNoChange() bool {
	if c.before == nil || c.after == nil {
		return c.before == c.after
	}
	return c.before.Mode == c.after.Mode && bytes.Equal(c.before.Content, c.after.Content)
}

// wanted is a buffer that is to be filled from an offset in a decompressed set.
type wanted struct {
	offset int64
	buffer []byte
}

func (p *releasedPatch) load(batch []locatedChange) ([]wholeChange, error) {
	bySet := map[*blob.Ref][]wanted{}
	allocate := func(l location) *Content {
		if l.Version == nil {
			return nil
		}
		content := &Content{Mode: l.Mode}
		if l.Size > 0 {
			content.Content = make([]byte, l.Size)
			bySet[l.set] = append(bySet[l.set], wanted{offset: l.Offset, buffer: content.Content})
		}
		return content
	}
	changes := make([]wholeChange, len(batch))
	for i, c := range batch {
		changes[i] = wholeChange{path: c.path, before: allocate(c.before), after: allocate(c.after)}
	}
	for set, parts := range bySet {
		if err := p.fill(set, parts); err != nil {
			return nil, envelope.Classify(err)
		}
	}
	return changes, nil
}

func (p *releasedPatch) fill(set *blob.Ref, parts []wanted) error {
	plain, err := openFrame(blob.NewReader(p.ctx, p.blobs, set))
	if err != nil {
		return err
	}
	defer plain.Close()
	slices.SortFunc(parts, func(a, b wanted) int { return cmp.Compare(a.offset, b.offset) })
	var offset int64
	for _, part := range parts {
		if _, err := io.CopyN(io.Discard, plain, part.offset-offset); err != nil {
			return err
		}
		if _, err := io.ReadFull(plain, part.buffer); err != nil {
			return err
		}
		offset = part.offset + int64(len(part.buffer))
	}
	return nil
}
