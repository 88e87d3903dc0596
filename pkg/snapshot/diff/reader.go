package diff

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// Reader reads a set's pieces. It is not safe for concurrent use.
type Reader struct {
	blobs map[int]*io.SectionReader
}

// NewReader returns a reader that works until ctx ends.
func (s *Set) NewReader(ctx context.Context, blobs blob.Store) *Reader {
	reader := &Reader{blobs: make(map[int]*io.SectionReader, len(s.blobs))}
	for number, ref := range s.blobs {
		reader.blobs[number] = io.NewSectionReader(blobs.Open(ctx, ref), 0, ref.Size)
	}
	return reader
}

// Read returns the content of a piece.
func (r *Reader) Read(piece Piece) ([]byte, error) {
	stored := r.blobs[piece.Blob]
	if stored == nil || piece.Offset < 0 || piece.Length < 0 || piece.Length > stored.Size()-piece.Offset {
		return nil, blob.ErrDamaged
	}
	compressed, err := io.ReadAll(io.NewSectionReader(stored, piece.Offset, piece.Length))
	if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(compressed) != piece.CRC {
		return nil, blob.ErrDamaged
	}
	// Chars bounds the content, since no character is longer than UTFMax.
	content, err := frame.DecompressBytes(compressed, int64(piece.Chars)*utf8.UTFMax)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", blob.ErrDamaged, err)
	}
	return content, nil
}
