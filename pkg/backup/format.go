package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A backup is the magic, the format's number in one byte, and a zstd stream of frames. A frame is its kind in one byte,
// the lengths of its name and of its value in four bytes each, the name, and the value. docs/storage.md lists the kinds.
const (
	magic  = "shimback"
	format = 1

	frameHeaderSize = 9
	// maxFrameBytes keeps a damaged length from claiming memory. A chunk is 512 KiB, and a record is seldom as large.
	maxFrameBytes = 64 << 20
	windowBytes   = 1 << 20
)

type kind byte

const (
	// The first frame has the origin as JSON, and the last has the SHA-256 of all frames before it.
	kindOrigin  kind = 'o'
	kindRecord  kind = 'r'
	kindCounter kind = 'n'
	kindChunk   kind = 'c'
	kindEnd     kind = 'e'
)

type frame struct {
	kind  kind
	name  string
	value []byte
}

var (
	// ErrDamaged means that a backup is not what was written.
	ErrDamaged = errors.New("the backup is cut short or damaged")
	// ErrNewerFormat means that a backup is whole, as far as this release can tell, but that it cannot restore it.
	ErrNewerFormat = errors.New("a newer agentshim wrote this backup: upgrade this one")
)

// frameWriter is safe for concurrent use.
type frameWriter struct {
	mu         sync.Mutex
	compressor *zstd.Encoder
	digest     hash.Hash
}

func newFrameWriter(out io.Writer) (*frameWriter, error) {
	if _, err := out.Write(append([]byte(magic), format)); err != nil {
		return nil, err
	}
	// With a concurrency of 1 it starts no goroutine, so one that is abandoned writes nothing more.
	compressor, err := zstd.NewWriter(out,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(windowBytes), zstd.WithEncoderConcurrency(1))
	return &frameWriter{compressor: compressor, digest: sha256.New()}, err
}

func (w *frameWriter) write(f frame) error {
	if len(f.name)+len(f.value) > maxFrameBytes {
		return fmt.Errorf("%q is larger than the %d MiB that a backup can hold in one piece", f.name, maxFrameBytes>>20)
	}
	header := []byte{byte(f.kind)}
	header = binary.BigEndian.AppendUint32(header, uint32(len(f.name)))
	header = binary.BigEndian.AppendUint32(header, uint32(len(f.value)))

	w.mu.Lock()
	defer w.mu.Unlock()
	out := io.MultiWriter(w.compressor, w.digest)
	if _, err := out.Write(append(header, f.name...)); err != nil {
		return err
	}
	_, err := out.Write(f.value)
	return err
}

// finish writes the last frame, without which the backup counts as cut short.
func (w *frameWriter) finish() error {
	if err := w.write(frame{kind: kindEnd, value: w.digest.Sum(nil)}); err != nil {
		return err
	}
	return w.compressor.Close()
}

// readFrames visits each frame but the last. Only when it has returned nil is it known that they were intact.
func readFrames(in io.Reader, visit func(frame) error) error {
	buffered := bufio.NewReader(in)
	if err := readMagic(buffered); err != nil {
		return err
	}
	frames, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(windowBytes), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer frames.Close()
	digest := sha256.New()
	for {
		sum := digest.Sum(nil)
		f, err := readFrame(io.TeeReader(frames, digest))
		if err != nil {
			return fmt.Errorf("%w (%w)", ErrDamaged, err)
		}
		if f.kind == kindEnd {
			return checkEnd(frames, f.value, sum)
		}
		if err := visit(f); err != nil {
			return err
		}
	}
}

func readMagic(in io.Reader) error {
	start := make([]byte, len(magic)+1)
	size, err := io.ReadFull(in, start)
	switch {
	case !bytes.HasPrefix([]byte(magic), start[:min(size, len(magic))]):
		return errors.New("this is not a file that `agentshim backup` has written. If it was compressed or encrypted, undo that")
	case err != nil:
		return fmt.Errorf("%w (%w)", ErrDamaged, err)
	case start[len(magic)] > format:
		return ErrNewerFormat
	case start[len(magic)] < format:
		return ErrDamaged
	}
	return nil
}

func readFrame(in io.Reader) (frame, error) {
	header := make([]byte, frameHeaderSize)
	if _, err := io.ReadFull(in, header); err != nil {
		return frame{}, err
	}
	nameSize := int64(binary.BigEndian.Uint32(header[1:]))
	valueSize := int64(binary.BigEndian.Uint32(header[5:]))
	if nameSize+valueSize > maxFrameBytes {
		return frame{}, errors.New("a frame is too long")
	}
	body := make([]byte, nameSize+valueSize)
	if _, err := io.ReadFull(in, body); err != nil {
		return frame{}, err
	}
	return frame{kind: kind(header[0]), name: string(body[:nameSize]), value: body[nameSize:]}, nil
}

func checkEnd(rest io.Reader, stored, computed []byte) error {
	if !bytes.Equal(stored, computed) {
		return fmt.Errorf("%w (its checksum is wrong)", ErrDamaged)
	}
	if _, err := io.ReadFull(rest, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%w (it does not end where it should)", ErrDamaged)
	}
	return nil
}
