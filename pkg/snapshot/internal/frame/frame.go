// Package frame writes and reads zstd frames, with pooled encoders and decoders.
package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// windowBytes is the window of every frame that any release has written. A frame that asks for more memory is refused.
const windowBytes = 1 << 20

// The options are constants, so neither constructor can fail.
var (
	encoders = sync.Pool{New: func() any {
		encoder, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(windowBytes),
			zstd.WithEncoderCRC(false)) // Whoever stores a frame keeps a checksum of it.
		return encoder
	}}
	decoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
		return decoder
	}}
)

// Compress writes one frame to out, which holds all that write writes.
func Compress(out io.Writer, write func(plain io.Writer) error) error {
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	defer encoder.Reset(nil) // The pool must not keep out alive.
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

// Open returns the content of a frame. The caller must close it.
func Open(frame io.Reader) (io.ReadCloser, error) {
	opened := &reader{decoders.Get().(*zstd.Decoder)}
	if err := opened.decoder.Reset(frame); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

// reader borrows a decoder from the pool until it is closed.
type reader struct{ decoder *zstd.Decoder }

func (r *reader) Read(into []byte) (int, error) {
	if r.decoder == nil {
		return 0, fs.ErrClosed
	}
	return r.decoder.Read(into)
}

func (r *reader) Close() error {
	if r.decoder == nil {
		return nil
	}
	err := r.decoder.Reset(nil) // The pool must not keep the frame alive.
	decoders.Put(r.decoder)
	r.decoder = nil
	return err
}

// Decompress calls read with the content of a frame.
func Decompress(frame io.Reader, read func(plain io.Reader) error) error {
	plain, err := Open(frame)
	if err != nil {
		return err
	}
	defer plain.Close()
	return read(plain)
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
