// Package envelope is the stored form of pack indexes and change sets, from format 2 on:
//
//	8 bytes   the magic, which says what is stored
//	1 byte    the format's version
//	the rest  one zstd frame with the payload, a CBOR map with numbered fields
//
// A release may add a field and keep the version if older releases can safely ignore the field and copy it as it is.
// Any other change needs a new version. That includes a field that refers to a blob, which an older release would not copy.
// The number of a field is never used for another.
package envelope

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

const (
	// maxPayloadBytes is several times what the index of a million files takes.
	maxPayloadBytes = 1 << 30
	// maxElements replaces the library's limit of 131,072 for an array or a map, which a large workspace exceeds.
	maxElements = 1 << 24
)

// Strings are stored as byte strings, because a path need not be UTF-8.
// The options are constants, so building the modes cannot fail.
var (
	encoding, _    = cbor.EncOptions{Sort: cbor.SortCoreDeterministic, String: cbor.StringToByteString}.EncMode()
	decoding       = newDecMode(cbor.ExtraDecErrorNone)
	strictDecoding = newDecMode(cbor.ExtraDecErrorUnknownField)
)

func newDecMode(extraErrors cbor.ExtraDecErrorCond) cbor.DecMode {
	mode, _ := cbor.DecOptions{
		MaxArrayElements:   maxElements,
		MaxMapPairs:        maxElements,
		ByteStringToString: cbor.ByteStringToStringAllowed,
		ExtraReturnErrors:  extraErrors,
	}.DecMode()
	return mode
}

// Format is one kind of stored structure.
type Format struct {
	// Name is what errors call it.
	Name  string
	Magic string
	// Version is the one that this release writes, and the newest that it reads.
	Version byte
	// Oldest is the oldest version that this release reads. If it is zero, that is Version.
	Oldest byte
}

// Write writes a payload in its envelope as the whole of a blob, and returns the blob's reference.
func (f Format) Write(out blob.Writer, payload Payload) (*blob.Ref, error) {
	if len(payload) > maxPayloadBytes {
		return nil, fmt.Errorf("the %s takes %d MiB, and the limit is %d MiB", f.Name, len(payload)>>20, maxPayloadBytes>>20)
	}
	if _, err := out.Write(append([]byte(f.Magic), f.Version)); err != nil {
		return nil, err
	}
	if err := frame.CompressBytes(out, payload); err != nil {
		return nil, err
	}
	return out.Finish()
}

// Open returns the payload of an envelope. For a newer version it fails with blob.ErrUnreachable,
// and not with blob.ErrDamaged, so that callers do not give up for lost what an upgraded process can read.
func (f Format) Open(stored []byte) (Payload, error) {
	rest, hasMagic := bytes.CutPrefix(stored, []byte(f.Magic))
	if !hasMagic || len(rest) == 0 {
		return nil, fmt.Errorf("%w: this is no %s", blob.ErrDamaged, f.Name)
	}
	version := rest[0]
	if version > f.Version {
		return nil, fmt.Errorf("%w: a newer agentshim wrote this %s (format %d), so upgrade this one", blob.ErrUnreachable, f.Name, version)
	}
	if version < cmp.Or(f.Oldest, f.Version) {
		return nil, fmt.Errorf("%w: no agentshim writes such a %s (format %d)", blob.ErrDamaged, f.Name, version)
	}
	payload, err := frame.DecompressBytes(rest[1:], maxPayloadBytes)
	return payload, damaged(err)
}

// Payload is a structure in CBOR.
type Payload []byte

// Encode returns the payload for a struct whose fields have numbers in their cbor tags.
func Encode(value any) (Payload, error) { return encoding.Marshal(value) }

// Decode fills a struct, and skips the fields that the struct lacks.
func (p Payload) Decode(into any) error { return damaged(decoding.Unmarshal(p, into)) }

// ErrUnknownField means that a payload has a field, at any depth, that a newer release has added.
var ErrUnknownField = errors.New("unknown field")

// DecodeStrictly is like Decode, but fails with ErrUnknownField instead of skipping a field.
func (p Payload) DecodeStrictly(into any) error {
	err := strictDecoding.Unmarshal(p, into)
	if _, unknown := errors.AsType[*cbor.UnknownFieldError](err); unknown {
		return ErrUnknownField
	}
	return damaged(err)
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", blob.ErrDamaged, err)
}
