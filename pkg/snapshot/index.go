package snapshot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/format1"
)

// Format 3 only adds fields to format 2, so one decoder reads both.
var indexFormat = envelope.Format{Name: "pack", Magic: "shimpack", Version: 3, Oldest: 2}

// maxPatches is how many patches a content may be made of: one for a later base, and one for a conversation.
const maxPatches = 2

// index is the stored description of one pack. Package envelope has the rules for changing it.
type index struct {
	// Parent is the index of the pack before this one, or nil at the start of a chain.
	Parent *blob.Ref `cbor:"1,keyasint,omitempty"`
	// Entries holds the entries if they are few. Otherwise they lie among the contents, and Pages says where.
	Entries []entry `cbor:"2,keyasint,omitempty"`
	Pages   []page  `cbor:"5,keyasint,omitempty"`
	// Inline holds the contents if they are small, which makes the pack a single write. Otherwise Data refers to them.
	Inline []byte    `cbor:"3,keyasint,omitempty"`
	Data   *blob.Ref `cbor:"4,keyasint,omitempty"`
}

// page is a run of a pack's entries, in the order of comparePaths. A reader loads only the pages that it needs.
type page struct {
	// First is the path of the first entry.
	First string `cbor:"1,keyasint"`
	// The extent holds the entries as a CBOR array.
	extent
}

// entry records a change to one path.
type entry struct {
	Path    string      `cbor:"1,keyasint"`
	Deleted bool        `cbor:"2,keyasint,omitempty"`
	Mode    fs.FileMode `cbor:"3,keyasint,omitempty"`
	// ModTime is in Unix nanoseconds. It is zero for a folder.
	ModTime int64 `cbor:"4,keyasint,omitempty"`
	// Link is the target of a symbolic link.
	Link string `cbor:"5,keyasint,omitempty"`
	// Appends says that the extent continues the file instead of replacing it.
	Appends bool `cbor:"6,keyasint,omitempty"`
	// The extent is zero for an entry without content.
	extent
	// Sources, if set, says that the extent's frame holds a patch. The first source is whole, and each further one is a patch too.
	Sources []extent `cbor:"13,keyasint,omitempty"`
	// Holes has an offset and a length for each hole of a sparse file. The extent holds the bytes between them.
	Holes [][2]int64 `cbor:"14,keyasint,omitempty"`
	// HardLink is the same for all the names of one file, and is empty if the file has only one.
	HardLink string `cbor:"15,keyasint,omitempty"`
}

// extent is a run of a file's bytes, stored as one zstd frame. Its field numbers are those that it has in an entry.
type extent struct {
	// Size and SHA256 describe the bytes that the frame gives, after any patching.
	Size   int64             `cbor:"7,keyasint,omitempty"`
	SHA256 [sha256.Size]byte `cbor:"8,keyasint,omitzero"`
	// Offset and Length locate the frame in a pack's contents.
	Offset int64 `cbor:"9,keyasint,omitempty"`
	Length int64 `cbor:"10,keyasint,omitempty"`
	// Base and Pack name that pack, and count from 1. Zero means the chain and the pack that have the entry.
	Base int `cbor:"11,keyasint,omitempty"`
	Pack int `cbor:"12,keyasint,omitempty"`
}

// position says where a pack lies in a stored tree. Base is 0 for the chain on top, and Pack counts from 1.
type position struct{ base, pack int }

func (e extent) position() position { return position{base: e.Base, pack: e.Pack} }

// in returns the extent of an entry in the pack at a position, with nothing left implied.
func (e extent) in(at position) extent {
	if e.Base == 0 {
		e.Base = at.base
	}
	if e.Pack == 0 {
		e.Pack = at.pack
	}
	return e
}

// readIndex reads the index of a pack, in any format.
func readIndex(ctx context.Context, blobs blob.Store, ref *blob.Ref) (*index, error) {
	stored, err := blob.Read(ctx, blobs, ref)
	if err != nil {
		return nil, err
	}
	decode := decodeIndex
	if format1.Matches(stored) {
		decode = decodeFormat1
	}
	decoded, err := decode(stored)
	if err != nil {
		return nil, err
	}
	// Before format 3, entries were in no particular order.
	slices.SortStableFunc(decoded.Entries, func(a, b entry) int { return comparePaths(a.Path, b.Path) })
	return decoded, checkEntries(decoded.Entries)
}

func decodeIndex(stored []byte) (*index, error) {
	payload, err := indexFormat.Open(stored)
	if err != nil {
		return nil, err
	}
	var decoded index
	return &decoded, payload.Decode(&decoded)
}

func decodeFormat1(stored []byte) (*index, error) {
	old, err := format1.DecodeIndex(stored)
	if err != nil {
		return nil, err
	}
	entries := make([]entry, len(old.Entries))
	for i, e := range old.Entries {
		entries[i] = entry{
			Path:    e.Path,
			Deleted: e.Deleted,
			Mode:    e.Mode,
			ModTime: e.ModTime,
			Link:    e.Link,
			Appends: e.Appends,
			extent:  extent{Size: e.Content.Size, SHA256: e.Content.SHA256, Offset: e.Content.Offset, Length: e.Content.Length},
		}
	}
	return &index{Parent: old.Parent, Entries: entries, Inline: old.Inline, Data: old.Data}, nil
}

// checkEntries refuses what no release writes, so that readers can rely on an entry's sizes and nesting.
func checkEntries(entries []entry) error {
	for i := range entries {
		e := &entries[i]
		isPlain := len(e.Sources)+len(e.Holes) == 0
		if e.Path == "" || e.Size < 0 || len(e.Sources) > maxPatches || e.Appends && !isPlain || !e.holesFit() {
			return fmt.Errorf("%w: the entry for %q makes no sense", blob.ErrDamaged, e.Path)
		}
	}
	return nil
}

// holesFit reports whether the holes are in order, with no more data before them than the entry has.
func (e *entry) holesFit() bool {
	var end, data int64
	for _, hole := range e.holes() {
		data += hole.Offset - end
		if hole.Offset < end || hole.End() <= hole.Offset || data > e.Size {
			return false
		}
		end = hole.End()
	}
	return true
}

func (e *entry) holes() []disk.Range {
	var holes []disk.Range
	for _, hole := range e.Holes {
		holes = append(holes, disk.Range{Offset: hole[0], Length: hole[1]})
	}
	return holes
}
