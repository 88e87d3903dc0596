// Package frame writes and reads zstd frames, with pooled encoders and decoders.
package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// The options are constants, so neither constructor can fail.
var (
	encoders = sync.Pool{New: func() any {
		encoder, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20),
			zstd.WithEncoderCRC(false)) // Whoever stores a frame keeps a checksum of it.
		return encoder
	}}
	decoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		return decoder
	}}
)

// Compress writes one frame to out, which holds all that write writes.
func Compress(out io.Writer, write func(plain io.Writer) error) error {
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	encoder.Reset(out)
	return errors.Join(write(encoder), encoder.Close())
}

// CompressBytes writes one frame to out, which holds content.
func CompressBytes(out io.Writer, content []byte) error {
	return Compress(out, func(plain io.Writer) error {
		_, err := plain.Write(content)
		return err
	})
}

// Decompress calls read with the content of a frame.
func Decompress(frame io.Reader, read func(plain io.Reader) error) error {
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	if err := decoder.Reset(frame); err != nil {
		return err
	}
	return read(decoder)
}

// DecompressBytes returns the content of a frame. It fails if that is longer than limit.
func DecompressBytes(frame []byte, limit int64) ([]byte, error) {
	var content []byte
	err := Decompress(bytes.NewReader(frame), func(plain io.Reader) error {
		var err error
		content, err = io.ReadAll(io.LimitReader(plain, limit+1))
		return err
	})
	if err != nil {
		return nil, err
	}
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("a compressed frame holds more than %d bytes", limit)
	}
	return content, nil
}
