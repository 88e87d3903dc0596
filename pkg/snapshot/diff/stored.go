package diff

import (
	"context"
	"errors"
	"io"

	"github.com/fxamacker/cbor/v2"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
)

var setFormat = envelope.Format{Name: "change set", Magic: "shimdiff", Version: 2}

// storedSet is the stored form of a Set. F and P are File and Piece, or else types that can hold those in encoded form.
type storedSet[F, P any] struct {
	Tree      string            `cbor:"1,keyasint,omitempty"`
	Turn      []File            `cbor:"2,keyasint,omitempty"`
	Total     []F               `cbor:"3,keyasint,omitempty"`
	Originals []P               `cbor:"4,keyasint,omitempty"`
	Blobs     map[int]*blob.Ref `cbor:"5,keyasint,omitempty"`
}

// Load reads a set without its pieces. A nil head is an empty set.
func Load(ctx context.Context, blobs blob.Store, head *blob.Ref) (*Set, error) {
	if head == nil {
		return &Set{}, nil
	}
	set, err := openStored(ctx, blobs, head)
	if err != nil {
		return nil, err
	}
	if set.isFormat1 {
		return &Set{released: head}, nil
	}
	stored, err := io.ReadAll(set.reader())
	if err != nil {
		return nil, err
	}
	payload, err := setFormat.Open(stored)
	if err != nil {
		return nil, err
	}
	return decodeSet(payload)
}

func decodeSet(payload envelope.Payload) (*Set, error) {
	var stored storedSet[File, Piece]
	var kept verbatim
	err := payload.DecodeStrictly(&stored)
	if errors.Is(err, envelope.ErrUnknownField) {
		stored, kept, err = decodeNewerSet(payload)
	}
	if err != nil {
		return nil, err
	}
	if err := checkRefs(stored.Blobs); err != nil {
		return nil, err
	}
	return &Set{
		Tree:      stored.Tree,
		Turn:      stored.Turn,
		Total:     stored.Total,
		Originals: stored.Originals,
		blobs:     stored.Blobs,
		verbatim:  kept,
	}, nil
}

// verbatim holds the stored bytes of the entries in a set's Total and Originals, by their decoded values.
// An entry that the next set takes over unchanged is written from those bytes, and so keeps its unknown fields.
type verbatim struct {
	files  map[File]cbor.RawMessage
	pieces map[Piece]cbor.RawMessage
}

// decodeNewerSet decodes a set that has unknown fields. It takes two more passes, which other sets are spared.
func decodeNewerSet(payload envelope.Payload) (storedSet[File, Piece], verbatim, error) {
	var known storedSet[File, Piece]
	var raw storedSet[cbor.RawMessage, cbor.RawMessage]
	if err := errors.Join(payload.Decode(&known), payload.Decode(&raw)); err != nil {
		return known, verbatim{}, err
	}
	return known, verbatim{files: byValue(known.Total, raw.Total), pieces: byValue(known.Originals, raw.Originals)}, nil
}

func byValue[T comparable](values []T, encoded []cbor.RawMessage) map[T]cbor.RawMessage {
	pairs := make(map[T]cbor.RawMessage, len(values))
	for i, value := range values {
		pairs[value] = encoded[i]
	}
	return pairs
}

// orVerbatim returns the values, each replaced by its stored bytes if it has any.
func orVerbatim[T comparable](values []T, encoded map[T]cbor.RawMessage) []any {
	entries := make([]any, len(values))
	for i := range values {
		if raw, ok := encoded[values[i]]; ok {
			entries[i] = raw
		} else {
			entries[i] = &values[i]
		}
	}
	return entries
}

func (s *Set) encode() (envelope.Payload, error) {
	return envelope.Encode(&storedSet[any, any]{
		Tree:      s.Tree,
		Turn:      s.Turn,
		Total:     orVerbatim(s.Total, s.verbatim.files),
		Originals: orVerbatim(s.Originals, s.verbatim.pieces),
		Blobs:     s.blobs,
	})
}

// appendSet stores an encoded set, and returns the chain with that set as its head.
func appendSet(out blob.Writer, payload envelope.Payload, chain job.Chain) (job.Chain, error) {
	head, err := setFormat.Write(out, payload)
	if err != nil {
		return job.Chain{}, err
	}
	return job.Chain{Head: head, Format: int(setFormat.Version), Packs: chain.Packs + 1, Stored: chain.Stored + head.Size}, nil
}
