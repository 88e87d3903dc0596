// Package gitindex takes the stat data out of git's index file and puts it back, and stores one index as a patch on another.
//
// Stat data lets git pass over a file without reading it. It differs in every checkout, and git does without it: an entry that
// has none is compared by content. The format is described in gitformat-index(5). An agent may have written the file.
package gitindex

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
)

// MaxBytes is the size of the largest index that is parsed, which has about a million entries.
const MaxBytes = 128 << 20

// ErrUnsupported means that a file is no index, is damaged, or has a part that this package cannot rewrite, as a split index has.
var ErrUnsupported = errors.New("the file is no git index of a known kind")

const (
	headerBytes          = 12
	extensionHeaderBytes = 8

	// An entry begins with its stat data, in the middle of which is its mode. The object's name and the flags follow.
	modeStart  = 24
	modeEnd    = 28
	statEnd    = 40
	flagsBytes = 2

	// extendedFlag says that further flags follow. nameLengthMask also stands for any longer name.
	extendedFlag   = 0x4000
	nameLengthMask = 0xfff

	// prefixVersion is the version in which a path is stored as its difference from the one before.
	prefixVersion = 4
	// maxPathExpansion bounds the memory for such paths, as a multiple of the file's size.
	maxPathExpansion = 8
)

// Index is an index without its stat data.
type Index struct {
	data []byte
	// hashBytes is the length of an object's name, and of the checksum.
	hashBytes int
	entries   []entry
	// tree is the content of the cache tree extension, if there is one.
	tree span
}

// span is a part of an index's data.
type span struct{ start, end int }

type entry struct {
	span
	path string
}

// Parse reads an index of version 2, 3 or 4, and drops all that belongs to one checkout. It does not change data.
func Parse(data []byte) (*Index, error) {
	if len(data) > MaxBytes || !bytes.HasPrefix(data, []byte("DIRC")) {
		return nil, ErrUnsupported
	}
	// Only the repository's config says which hash it uses, but the checksum and the layout fit no other.
	for _, hashBytes := range []int{sha1.Size, sha256.Size} {
		end := len(data) - hashBytes
		if end < headerBytes {
			break
		}
		isSkipped := bytes.Count(data[end:], []byte{0}) == hashBytes // index.skipHash writes zeros.
		if !isSkipped && !bytes.Equal(data[end:], checksum(data[:end], hashBytes)) {
			continue
		}
		index := &Index{data: slices.Clone(data)[:end], hashBytes: hashBytes}
		if index.parse() {
			return index, nil
		}
	}
	return nil, ErrUnsupported
}

// Bytes returns a file that git accepts. The caller must not change it.
func (x *Index) Bytes() []byte { return x.data }

func checksum(data []byte, hashBytes int) []byte {
	if hashBytes == sha1.Size {
		sum := sha1.Sum(data)
		return sum[:]
	}
	sum := sha256.Sum256(data)
	return sum[:]
}

// parse finds the parts of data, which lacks its checksum, and rewrites it in place.
func (x *Index) parse() bool {
	version := binary.BigEndian.Uint32(x.data[4:])
	if version < 2 || version > prefixVersion {
		return false
	}
	count := binary.BigEndian.Uint32(x.data[8:])
	x.entries = make([]entry, 0, min(int64(count), int64(len(x.data)/statEnd)))
	last := entry{span: span{end: headerBytes}}
	pathBytes := 0
	for range count {
		next, ok := x.parseEntry(last, version)
		pathBytes += len(next.path)
		if !ok || pathBytes > maxPathExpansion*len(x.data) {
			return false
		}
		clear(x.data[next.start : next.start+modeStart])
		clear(x.data[next.start+modeEnd : next.start+statEnd])
		x.entries = append(x.entries, next)
		last = next
	}
	if !x.parseExtensions(last.end) {
		return false
	}
	x.data = append(x.data, checksum(x.data, x.hashBytes)...)
	return true
}

// parseEntry reads the entry after another.
func (x *Index) parseEntry(last entry, version uint32) (entry, bool) {
	start := last.end
	nameStart := start + statEnd + x.hashBytes + flagsBytes
	if nameStart+flagsBytes > len(x.data) {
		return entry{}, false
	}
	flags := binary.BigEndian.Uint16(x.data[nameStart-flagsBytes:])
	if flags&extendedFlag != 0 {
		nameStart += flagsBytes
	}
	prefix := ""
	if version == prefixVersion {
		dropped, length := readOffset(x.data[nameStart:])
		if length == 0 || dropped > len(last.path) {
			return entry{}, false
		}
		prefix = last.path[:len(last.path)-dropped]
		nameStart += length
	}
	name, _, isEnded := bytes.Cut(x.data[nameStart:], []byte{0})
	path := prefix + string(name)
	end := nameStart + len(name) + 1
	if version != prefixVersion {
		end = start + (end-start+7)&^7 // The entry is padded to a multiple of eight bytes.
	}
	isWhole := isEnded && end <= len(x.data) && int(flags&nameLengthMask) == min(len(path), nameLengthMask)
	return entry{span: span{start: start, end: end}, path: path}, isWhole
}

// readOffset decodes a number in git's offset encoding, and returns its length, or 0 if it has none or is too large for a path.
func readOffset(data []byte) (value, length int) {
	const maxLength = 4
	for i, b := range data[:min(len(data), maxLength)] {
		value = value<<7 | int(b&0x7f)
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// parseExtensions cuts out the extensions that only speed up one checkout. It fails at one that it does not know.
func (x *Index) parseExtensions(start int) bool {
	rest := x.data[start:]
	x.data = x.data[:start]
	for len(rest) > 0 {
		if len(rest) < extensionHeaderBytes {
			return false
		}
		length := extensionHeaderBytes + int64(binary.BigEndian.Uint32(rest[4:]))
		if length > int64(len(rest)) {
			return false
		}
		switch string(rest[:4]) {
		case "TREE":
			x.tree = span{start: len(x.data) + extensionHeaderBytes, end: len(x.data) + int(length)}
			x.data = append(x.data, rest[:length]...)
		case "REUC", "sdir":
			x.data = append(x.data, rest[:length]...)
		case "UNTR", "FSMN", "EOIE", "IEOT":
		default:
			return false
		}
		rest = rest[length:]
	}
	return true
}

func (x *Index) bytesOf(s span) []byte { return x.data[s.start:s.end] }

// pair calls visit for each entry of x for which other has an entry at the same path. Both are sorted by path.
func (x *Index) pair(other *Index, visit func(own, others entry)) {
	rest := other.entries
	for _, own := range x.entries {
		for len(rest) > 0 && rest[0].path < own.path {
			rest = rest[1:]
		}
		if len(rest) > 0 && rest[0].path == own.path {
			visit(own, rest[0])
		}
	}
}
