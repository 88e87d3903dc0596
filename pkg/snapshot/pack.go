package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"unsafe"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// pack is an index that was read from a store, without its inline contents. Those are cached apart, so that they do not
// pile up in a reader of a long chain.
type pack struct {
	index
	ref *blob.Ref
	// sum names the pack in a cache.
	sum [sha256.Size]byte
}

// chain returns the packs of a chain, oldest first. They may have different formats.
func (c *cache) chain(ctx context.Context, chain job.Chain) ([]*pack, error) {
	var packs []*pack
	next := chain.Head
	for next != nil {
		p, err := c.pack(ctx, next)
		if err != nil {
			return nil, err
		}
		packs = append(packs, p)
		next = p.Parent
	}
	slices.Reverse(packs)
	return packs, nil
}

func (c *cache) pack(ctx context.Context, ref *blob.Ref) (*pack, error) {
	encoded, err := ref.MarshalJSON()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	return load(ctx, c, cacheKey{kind: kindPack, sum: sum}, func() (*pack, int64, error) {
		stored, err := readIndex(ctx, c.Store, ref)
		if err != nil {
			return nil, 0, err
		}
		if len(stored.Inline) > 0 {
			c.offer(cacheKey{kind: kindInline, sum: sum}, stored.Inline, int64(len(stored.Inline)))
		}
		stored.Inline = nil
		p := &pack{index: *stored, ref: ref, sum: sum}
		return p, p.memory(), nil
	})
}

// contents returns a reader for the frames of a pack.
func (c *cache) contents(ctx context.Context, p *pack) (io.ReaderAt, error) {
	if p.Data != nil {
		return c.Open(ctx, p.Data), nil
	}
	inline, err := load(ctx, c, cacheKey{kind: kindInline, sum: p.sum}, func() ([]byte, int64, error) {
		stored, err := readIndex(ctx, c.Store, p.ref)
		if err != nil {
			return nil, 0, err
		}
		return stored.Inline, int64(len(stored.Inline)), nil
	})
	return bytes.NewReader(inline), err
}

// memory estimates what a pack takes in a cache.
func (p *pack) memory() int64 {
	const referenceBytes = 2 << 10
	size := referenceBytes + memoryOf(p.Entries)
	for _, page := range p.Pages {
		size += int64(unsafe.Sizeof(page)) + int64(len(page.First))
	}
	return size
}

func memoryOf(entries []entry) int64 {
	const holeBytes = 16
	size := len(entries) * int(unsafe.Sizeof(entry{}))
	for i := range entries {
		e := &entries[i]
		size += len(e.Path) + len(e.Link) + len(e.HardLink) + holeBytes*len(e.Holes)
	}
	return int64(size)
}
