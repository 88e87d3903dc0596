// Package packing is how structures are stored on the bus: as gob inside zstd.
package packing

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Encode writes a structure.
func Encode(out io.Writer, value any) error {
	return Compress(out, func(plain io.Writer) error { return gob.NewEncoder(plain).Encode(value) })
}

// Read reads a structure, of which format is the field that holds its version. It refuses a version above newest.
func Read(ctx context.Context, blobs blob.Store, ref *blob.Ref, into any, format *int, newest int) error {
	stored, err := blob.Read(ctx, blobs, ref)
	if err != nil {
		return err
	}
	return Decode(stored, into, format, newest)
}

// Decode is Read for bytes.
func Decode(stored []byte, into any, format *int, newest int) error {
	if Expand(bytes.NewReader(stored), func(plain io.Reader) error { return gob.NewDecoder(plain).Decode(into) }) != nil {
		return blob.ErrDamaged
	}
	if *format > newest {
		return fmt.Errorf("%w: a newer agentshim wrote this, so upgrade this one", blob.ErrUnreachable)
	}
	return nil
}

// Compress makes one frame of what write writes.
func Compress(out io.Writer, write func(plain io.Writer) error) error {
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	encoder.Reset(out)
	return errors.Join(write(encoder), encoder.Close())
}

// Expand gives read what is in a frame.
func Expand(frame io.Reader, read func(plain io.Reader) error) error {
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	if err := decoder.Reset(frame); err != nil {
		return err
	}
	return read(decoder)
}

// The options are constants, so neither constructor can fail.
var (
	encoders = sync.Pool{New: func() any {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		return encoder
	}}
	decoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		return decoder
	}}
)
