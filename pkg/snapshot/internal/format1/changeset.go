package format1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"

	"github.com/agentshim/agentshim/pkg/blob"
)

// ChangeIndex describes a change set, which holds each file that one turn changed, whole, as it was before and after the turn.
// This is what the release encoded:
//
//	type Set struct {
//		Format   int
//		Parent   *struct{ Owner string; Chunks []uint64; Size int64; SHA256 string }
//		Changes  []struct{ Path string; Before, After *struct{ Mode uint32; Content []byte } }
//		TooLarge []string
//	}
type ChangeIndex struct {
	// Parent is the set of the last earlier turn that changed anything.
	Parent  *blob.Ref
	Changes []ChangedPath
	// TooLarge are the changed paths whose contents exceeded the limit, and were not stored.
	TooLarge []string
}

// ChangedPath is one path in a ChangeIndex. Before or After is nil if the path did not exist then.
type ChangedPath struct {
	Path          string
	Before, After *Version
}

// Version is a file with its git mode. The content of a symbolic link is its target.
type Version struct {
	Mode uint32
	// Offset and Size locate the content in the decompressed set, and Lines counts its line breaks.
	Offset, Size, Lines int64
}

// maxStringBytes is far above the longest path.
const maxStringBytes = 1 << 20

var errMalformed = errors.New("this is no change set of format 1")

// ScanChangeSet reads a decompressed change set, and notes where its contents are. It calls onPath for each path before it keeps it,
// and stops if that fails. Package gob would hold the whole set in memory twice, so this follows the wire format that gob documents.
func ScanChangeSet(plain io.Reader, onPath func(path string) error) (*ChangeIndex, error) {
	s := &scanner{plain: bufio.NewReader(plain), onPath: onPath}
	s.skipTypeDefinitions()
	var set ChangeIndex
	var format int64
	var parent *ref
	s.fields(
		func() { format = s.signed() },
		func() { parent = s.ref() },
		func() { s.elements(func() { set.Changes = append(set.Changes, s.change()) }) },
		func() { s.elements(func() { set.TooLarge = append(set.TooLarge, s.path()) }) },
	)
	if s.err != nil {
		return nil, s.err
	}
	if format != 1 {
		return nil, errNotFormat1
	}
	var err error
	set.Parent, err = parent.convert()
	return &set, err
}

// scanner reads gob's values. After its first error, it reads only zeros.
type scanner struct {
	plain  *bufio.Reader
	onPath func(string) error
	offset int64
	err    error
}

// skipTypeDefinitions stops at the first message that holds a value. A message is its length, and then a type's ID,
// which is negative if the message defines that type.
func (s *scanner) skipTypeDefinitions() {
	for s.err == nil {
		length := s.length()
		start := s.offset
		if s.signed() >= 0 {
			return
		}
		s.skip(length - (s.offset - start))
	}
}

func (s *scanner) ref() *ref {
	var r ref
	s.fields(
		func() { r.Owner = s.text() },
		func() { s.elements(func() { r.Chunks = append(r.Chunks, s.unsigned()) }) },
		func() { r.Size = s.signed() },
		func() { r.SHA256 = s.text() },
	)
	return &r
}

func (s *scanner) change() ChangedPath {
	var c ChangedPath
	s.fields(
		func() { c.Path = s.path() },
		func() { c.Before = s.version() },
		func() { c.After = s.version() },
	)
	return c
}

func (s *scanner) path() string {
	path := s.text()
	if s.err == nil {
		s.err = s.onPath(path)
	}
	return path
}

func (s *scanner) version() *Version {
	var v Version
	s.fields(
		func() { v.Mode = uint32(s.unsigned()) },
		func() {
			v.Size = s.length()
			v.Offset = s.offset
			v.Lines = s.skip(v.Size)
		},
	)
	return &v
}

// fields reads a struct, with one function for each of its fields. Each field that is not zero is stored after the difference
// between its number and that of the last, and a zero ends the struct.
func (s *scanner) fields(read ...func()) {
	for delta := s.unsigned(); delta != 0; delta = s.unsigned() {
		if delta > uint64(len(read)) {
			s.fail(errMalformed)
			return
		}
		read[delta-1]()
		read = read[delta:]
	}
}

func (s *scanner) elements(read func()) {
	for left := s.length(); left > 0 && s.err == nil; left-- {
		read()
	}
}

func (s *scanner) text() string {
	size := s.length()
	if size > maxStringBytes {
		s.fail(errMalformed)
		return ""
	}
	text := make([]byte, size)
	_, err := io.ReadFull(s.plain, text)
	s.fail(err)
	s.offset += size
	return string(text)
}

// skip returns how many line breaks it has passed.
func (s *scanner) skip(size int64) (lines int64) {
	for size > 0 && s.err == nil {
		piece, err := s.plain.Peek(int(min(size, int64(s.plain.Size()))))
		s.fail(err)
		lines += int64(bytes.Count(piece, []byte("\n")))
		_, _ = s.plain.Discard(len(piece)) // they are in the buffer
		s.offset += int64(len(piece))
		size -= int64(len(piece))
	}
	return lines
}

func (s *scanner) length() int64 {
	length := s.unsigned()
	if length > math.MaxInt64 {
		s.fail(errMalformed)
		return 0
	}
	return int64(length)
}

// signed has its sign in the lowest bit.
func (s *scanner) signed() int64 {
	bits := s.unsigned()
	if bits&1 != 0 {
		return ^int64(bits >> 1)
	}
	return int64(bits >> 1)
}

// unsigned is one byte below 128, or else the negated count of the big-endian bytes that follow.
func (s *scanner) unsigned() uint64 {
	first := s.next()
	if first < 128 {
		return uint64(first)
	}
	var value uint64
	for range -first {
		value = value<<8 | uint64(s.next())
	}
	if s.err != nil {
		return 0
	}
	return value
}

func (s *scanner) next() byte {
	if s.err != nil {
		return 0
	}
	next, err := s.plain.ReadByte()
	s.fail(err)
	s.offset++
	return next
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}
