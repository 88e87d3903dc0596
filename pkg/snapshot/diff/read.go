package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

// Scope says how much of a conversation a patch covers.
type Scope int

// The scopes.
const (
	Turn Scope = iota
	SinceStart
)

// ReadAll returns a job's whole patch, as `git apply` takes it. It is always valid UTF-8.
func ReadAll(ctx context.Context, blobs blob.Store, changes *job.Changes, scope Scope) (string, error) {
	return Read(ctx, blobs, changes, scope, 0, math.MaxInt32)
}

// Read returns a job's patch from the character at offset on. If more than size bytes follow,
// it may end anywhere beyond those.
func Read(ctx context.Context, blobs blob.Store, changes *job.Changes, scope Scope, offset, size int) (string, error) {
	if scope == Turn && len(changes.Files) == 0 { // the head is then an earlier turn's
		return "", nil
	}
	set, err := Load(ctx, blobs, changes.Head)
	if err != nil {
		return "", err
	}
	if set.v1 != nil {
		return readV1(ctx, blobs, set.v1, scope, offset, size)
	}
	files := set.Turn
	if scope == SinceStart {
		files = set.Total
	}
	var patch strings.Builder
	add := func(text string) {
		skipped := job.CutChars(text, offset)
		patch.WriteString(text[len(skipped):])
		offset -= utf8.RuneCountInString(skipped)
	}
	for _, file := range files {
		if file.LeftOut != "" {
			add(leftOutLine(file.Path, file.LeftOut))
		}
	}
	reader := set.NewReader(ctx, blobs)
	for _, file := range files {
		if patch.Len() > size {
			break
		}
		if file.Patch.Chars <= offset {
			offset -= file.Patch.Chars
			continue
		}
		content, err := reader.Read(file.Patch)
		if err != nil {
			return "", err
		}
		add(string(content))
	}
	return patch.String(), nil
}

func readV1(ctx context.Context, blobs blob.Store, set *setV1, scope Scope, offset, size int) (_ string, err error) {
	if scope == SinceStart {
		if set, err = set.sum(ctx, blobs); err != nil {
			return "", err
		}
	}
	patch := set.patch(utf8.UTFMax*offset + size)
	return patch[len(job.CutChars(patch, offset)):], nil
}

// Reader reads a set's pieces. It is not safe for concurrent use.
type Reader struct {
	blobs map[int]io.ReaderAt
}

// NewReader returns a reader that works while ctx lasts.
func (s *Set) NewReader(ctx context.Context, blobs blob.Store) *Reader {
	r := &Reader{blobs: map[int]io.ReaderAt{}}
	for number, blob := range s.Blobs {
		r.blobs[number] = blobs.Open(ctx, blob)
	}
	return r
}

// Read returns what a piece holds.
func (r *Reader) Read(piece Piece) (content []byte, err error) {
	reader := r.blobs[piece.Blob]
	if reader == nil {
		return nil, blob.ErrDamaged
	}
	frame := make([]byte, piece.Length)
	if _, err := reader.ReadAt(frame, piece.Offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if crc32.ChecksumIEEE(frame) != piece.CRC {
		return nil, blob.ErrDamaged
	}
	err = packing.Expand(bytes.NewReader(frame), func(plain io.Reader) (err error) {
		content, err = io.ReadAll(plain)
		return err
	})
	return content, err
}

// leftOutLine goes at the top of a patch, where git passes over it.
func leftOutLine(path, reason string) string {
	return fmt.Sprintf("# left out, %s: %s\n", reason, quote(path))
}

// quote writes a path as git does where it holds more than plain ASCII.
func quote(path string) string {
	var quoted strings.Builder
	plain := !strings.Contains(path, " ")
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, b)
			plain = false
		} else {
			quoted.WriteByte(b)
		}
	}
	if plain {
		return path
	}
	return `"` + quoted.String() + `"`
}
