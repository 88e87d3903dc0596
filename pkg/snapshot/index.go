package snapshot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/format1"
)

var indexFormat = envelope.Format{Name: "pack", Magic: "shimpack", Version: 2}

// index is the stored description of one pack. Package envelope has the rules for changing it.
type index struct {
	// Parent is the index of the pack before this one, or nil at the start of a chain.
	Parent  *blob.Ref `cbor:"1,keyasint,omitempty"`
	Entries []entry   `cbor:"2,keyasint,omitempty"`
	// Inline holds the contents if they are small, which makes the pack a single write. Otherwise Data refers to them.
	Inline []byte    `cbor:"3,keyasint,omitempty"`
	Data   *blob.Ref `cbor:"4,keyasint,omitempty"`
}

// These are the numbers of the fields of index that Copy replaces.
const (
	parentField = 1
	dataField   = 4
)

// entry records a change to one path.
type entry struct {
	// Path is relative and uses slashes. It need not be UTF-8.
	Path    string      `cbor:"1,keyasint"`
	Deleted bool        `cbor:"2,keyasint,omitempty"`
	Mode    fs.FileMode `cbor:"3,keyasint,omitempty"`
	// ModTime is in Unix nanoseconds. It is zero for a folder.
	ModTime int64 `cbor:"4,keyasint,omitempty"`
	// Link is the target of a symbolic link.
	Link string `cbor:"5,keyasint,omitempty"`
	// Appends says that the content continues the file instead of replacing it.
	Appends bool `cbor:"6,keyasint,omitempty"`
	// Size and SHA256 describe the content before compression. An entry without content has neither.
	Size   int64  `cbor:"7,keyasint,omitempty"`
	SHA256 []byte `cbor:"8,keyasint,omitempty"`
	// Offset and Length locate the content's frame in the pack's contents.
	Offset int64 `cbor:"9,keyasint,omitempty"`
	Length int64 `cbor:"10,keyasint,omitempty"`
}

// pack is an index that was read from a store.
type pack struct {
	index
	// payload is the index as it is stored, with any fields that this release does not know. It is nil for format 1.
	payload envelope.Payload
}

// readChain returns the packs of a chain, oldest first. They may have different formats.
func readChain(ctx context.Context, blobs blob.Store, chain job.Chain) ([]*pack, error) {
	var packs []*pack
	next := chain.Head
	for next != nil {
		p, err := readPack(ctx, blobs, next)
		if err != nil {
			return nil, err
		}
		packs = append(packs, p)
		next = p.Parent
	}
	slices.Reverse(packs)
	return packs, nil
}

func readPack(ctx context.Context, blobs blob.Store, ref *blob.Ref) (*pack, error) {
	stored, err := blob.Read(ctx, blobs, ref)
	if err != nil {
		return nil, err
	}
	if format1.Matches(stored) {
		old, err := format1.DecodeIndex(stored)
		if err != nil {
			return nil, err
		}
		return &pack{index: indexFromFormat1(old)}, nil
	}
	payload, err := indexFormat.Open(stored)
	if err != nil {
		return nil, err
	}
	p := &pack{payload: payload}
	if err := payload.Decode(&p.index); err != nil {
		return nil, err
	}
	for _, e := range p.Entries {
		if e.Size > 0 && len(e.SHA256) != sha256.Size {
			return nil, fmt.Errorf("%w: %q has no hash", blob.ErrDamaged, e.Path)
		}
	}
	return p, nil
}

func indexFromFormat1(old *format1.Index) index {
	entries := make([]entry, len(old.Entries))
	for i := range old.Entries {
		e := &old.Entries[i]
		entries[i] = entry{
			Path:    e.Path,
			Deleted: e.Deleted,
			Mode:    e.Mode,
			ModTime: e.ModTime,
			Link:    e.Link,
			Appends: e.Appends,
			Size:    e.Content.Size,
			Offset:  e.Content.Offset,
			Length:  e.Content.Length,
		}
		if e.Content.Size > 0 {
			entries[i].SHA256 = e.Content.SHA256[:]
		}
	}
	return index{Parent: old.Parent, Entries: entries, Inline: old.Inline, Data: old.Data}
}

// extend returns a chain with one more pack, whose index is head. Data refers to its contents, unless they are inline.
func extend(chain job.Chain, head, data *blob.Ref) job.Chain {
	chain.Head = head
	chain.Format = int(indexFormat.Version)
	chain.Packs++
	chain.Stored += head.Size
	if data != nil {
		chain.Stored += data.Size
	}
	return chain
}
