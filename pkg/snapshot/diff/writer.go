package diff

import (
	"bytes"
	"context"
	"hash/crc32"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// Writer stores the set that follows another. It puts all new pieces in one blob, and is not safe for concurrent use.
type Writer struct {
	previous *Set
	newBlob  func() blob.Writer

	pieces blob.Writer
	// blobNumber is the number by which the new pieces name their blob, and size is that blob's size so far.
	blobNumber int
	size       int64
}

// NewWriter starts a set that may also refer to the pieces of previous.
func NewWriter(ctx context.Context, blobs blob.Store, owner string, previous *Set) *Writer {
	lastNumber := 0
	for number := range previous.blobs {
		lastNumber = max(lastNumber, number)
	}
	newBlob := func() blob.Writer { return blobs.Create(ctx, owner) }
	return &Writer{previous: previous, newBlob: newBlob, pieces: newBlob(), blobNumber: lastNumber + 1}
}

// Add stores content as a piece.
func (w *Writer) Add(content []byte) (Piece, error) {
	var compressed bytes.Buffer
	if err := frame.CompressBytes(&compressed, content); err != nil {
		return Piece{}, err
	}
	if _, err := w.pieces.Write(compressed.Bytes()); err != nil {
		return Piece{}, err
	}
	piece := Piece{
		Blob:   w.blobNumber,
		Offset: w.size,
		Length: int64(compressed.Len()),
		CRC:    crc32.ChecksumIEEE(compressed.Bytes()),
		Chars:  utf8.RuneCount(content),
	}
	w.size += piece.Length
	return piece, nil
}

// Finish stores the set, and returns the chain with that set as its head. After an error it returns the chain unchanged.
// It also links the set to its pieces, so the set can then be read, or be given to NewWriter, as if it had been loaded.
func (w *Writer) Finish(set *Set, chain job.Chain) (job.Chain, error) {
	pieces, err := w.pieces.Finish()
	if err != nil {
		return chain, err
	}
	set.verbatim = w.previous.verbatim
	set.blobs = map[int]*blob.Ref{}
	for number := range set.usedBlobs() {
		if number == w.blobNumber {
			set.blobs[number] = pieces
		} else if ref, ok := w.previous.blobs[number]; ok {
			set.blobs[number] = ref
		}
	}
	payload, err := set.encode()
	if err != nil {
		return chain, err
	}
	extended, err := appendSet(w.newBlob(), payload, chain)
	if err != nil {
		return chain, err
	}
	extended.Stored += pieces.Size
	return extended, nil
}

// usedBlobs returns the numbers of the blobs that hold the set's pieces.
func (s *Set) usedBlobs() map[int]bool {
	used := map[int]bool{}
	for _, files := range [][]File{s.Turn, s.Total} {
		for _, file := range files {
			if file.LeftOut == "" {
				used[file.Patch.Blob] = true
			}
		}
	}
	for _, piece := range s.Originals {
		used[piece.Blob] = true
	}
	return used
}
