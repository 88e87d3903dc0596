// Package format1 reads the pack indexes and change sets that the first release stored, as gob inside zstd.
// Nothing writes them any more, but they must stay readable for ever.
//
// gob matches fields by name, so the names of the fields in this package must not change.
package format1

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

const zstdMagic = "\x28\xb5\x2f\xfd"

// Matches reports whether a blob has format 1, which has no header of its own.
func Matches(stored []byte) bool { return bytes.HasPrefix(stored, []byte(zstdMagic)) }

// Index is the index of a pack. Its fields mean the same as in format 2.
type Index struct {
	Parent  *blob.Ref
	Entries []Entry
	Inline  []byte
	Data    *blob.Ref
}

// Entry is one path in an Index.
type Entry struct {
	Path    string
	Deleted bool
	Mode    fs.FileMode
	ModTime int64
	Link    string
	Appends bool
	Content struct {
		Size           int64
		SHA256         [sha256.Size]byte
		Offset, Length int64
	}
}

// DecodeIndex reads the index of a pack.
func DecodeIndex(stored []byte) (*Index, error) {
	var index struct {
		Format  int
		Parent  *ref
		Entries []Entry
		Inline  []byte
		Data    *ref
	}
	if err := decode(stored, &index); err != nil {
		return nil, err
	}
	if index.Format != 1 {
		return nil, errNotFormat1
	}
	parent, err := index.Parent.convert()
	if err != nil {
		return nil, err
	}
	data, err := index.Data.convert()
	if err != nil {
		return nil, err
	}
	return &Index{Parent: parent, Entries: index.Entries, Inline: index.Inline, Data: data}, nil
}

var errNotFormat1 = fmt.Errorf("%w: they have no header, and are not of format 1", blob.ErrDamaged)

func decode(stored []byte, into any) error {
	err := frame.Decompress(bytes.NewReader(stored), func(plain io.Reader) error {
		return gob.NewDecoder(plain).Decode(into)
	})
	if err != nil {
		return fmt.Errorf("%w: %w", blob.ErrDamaged, err)
	}
	return nil
}

// ref is the first release's reference to a blob. Its JSON is that of a blob.Ref.
type ref struct {
	Owner  string   `json:"owner"`
	Chunks []uint64 `json:"chunks"`
	Size   int64    `json:"size"`
	SHA256 string   `json:"sha256"`
}

// convert returns nil for a nil reference.
func (r *ref) convert() (*blob.Ref, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var converted *blob.Ref
	if err := json.Unmarshal(encoded, &converted); err != nil {
		return nil, fmt.Errorf("%w: %w", blob.ErrDamaged, err)
	}
	return converted, nil
}
