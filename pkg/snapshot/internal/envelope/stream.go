package envelope

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

const (
	streamBufferBytes = 32 << 10
	// maxValueBytes bounds one element of an array, or one field that is no array.
	maxValueBytes = 16 << 20
)

// These are CBOR's major types, which are the top three bits of a value's first byte (RFC 8949, section 3.1).
const (
	arrayType = 4
	mapType   = 5
)

// Stream reads a payload one value at a time, in memory that does not follow the payload's size.
type Stream struct {
	plain io.Reader
	// unread is the end of buffer.
	buffer, unread []byte
}

// EachField calls visit for each field of the payload in an envelope. Visit must consume the field's value, with one call of the
// stream's methods. Like Open, it fails with blob.ErrUnreachable for a newer version.
func (f Format) EachField(stored io.Reader, visit func(field int, value *Stream) error) error {
	header := make([]byte, len(f.Magic)+1)
	if _, err := io.ReadFull(stored, header); err != nil {
		return Classify(err)
	}
	if _, err := f.Open(header); err != nil { // with no frame to decode, this only checks the header
		return err
	}
	plain, err := frame.Open(stored)
	if err != nil {
		return Classify(err)
	}
	defer plain.Close()
	s := &Stream{plain: io.LimitReader(plain, maxPayloadBytes)}
	return s.each(mapType, func() error {
		var field int
		if err := s.Decode(&field); err != nil {
			return err
		}
		return visit(field, s)
	})
}

// Classify returns the error of reading stored bytes as blob.ErrDamaged, unless the store could not be reached.
func Classify(err error) error {
	if errors.Is(err, blob.ErrUnreachable) || errors.Is(err, blob.ErrDamaged) {
		return err
	}
	return damaged(err)
}

// Decode consumes the next value. It skips the fields that a struct lacks.
func (s *Stream) Decode(into any) error {
	for {
		rest, err := decoding.UnmarshalFirst(s.unread, into)
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			s.unread = rest
			return damaged(err)
		}
		if err := s.fill(len(s.unread) + 1); err != nil {
			return err
		}
	}
}

// EachElement consumes an array. Visit must consume one element.
func (s *Stream) EachElement(visit func() error) error { return s.each(arrayType, visit) }

// Skip consumes the next value.
func (s *Stream) Skip() error {
	if err := s.fill(1); err != nil {
		return err
	}
	if s.unread[0]>>5 == arrayType {
		return s.EachElement(func() error { return s.Decode(&ignored{}) })
	}
	return s.Decode(&ignored{})
}

type ignored struct{}

func (*ignored) UnmarshalCBOR([]byte) error { return nil }

func (s *Stream) each(majorType byte, visit func() error) error {
	length, err := s.readLength(majorType)
	for ; err == nil && length > 0; length-- {
		err = visit()
	}
	return err
}

// readLength consumes the head of an array or a map. The library can only decode them whole.
func (s *Stream) readLength(majorType byte) (uint64, error) {
	const firstLong, lastLong = 24, 27 // these say that the length follows in 1, 2, 4 or 8 bytes
	if err := s.fill(1); err != nil {
		return 0, err
	}
	head := s.unread[0]
	s.unread = s.unread[1:]
	info := head & 0x1f
	switch {
	case head>>5 != majorType || info > lastLong:
		return 0, fmt.Errorf("%w: a value has the type %#x", blob.ErrDamaged, head)
	case info < firstLong:
		return uint64(info), nil
	}
	size := 1 << (info - firstLong)
	if err := s.fill(size); err != nil {
		return 0, err
	}
	var length uint64
	for _, digit := range s.unread[:size] {
		length = length<<8 | uint64(digit)
	}
	s.unread = s.unread[size:]
	return length, nil
}

// fill reads on until at least that many bytes are unread.
func (s *Stream) fill(least int) error {
	if len(s.unread) >= least {
		return nil
	}
	if least > maxValueBytes {
		return fmt.Errorf("%w: a value has more than %d bytes", blob.ErrDamaged, maxValueBytes)
	}
	kept := len(s.unread)
	s.buffer = slices.Grow(append(s.buffer[:0], s.unread...), max(kept, streamBufferBytes))
	room := s.buffer[kept:cap(s.buffer)]
	added, err := io.ReadFull(s.plain, room)
	s.unread = s.buffer[:kept+added]
	if len(s.unread) >= least {
		return nil
	}
	return Classify(err)
}
