package diff

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

// Writer stores the set that follows another.
type Writer struct {
	previous *Set
	newBlob  func() blob.Writer
	// number is what the new pieces call their blob.
	number int
	pieces blob.Writer
	size   int64
}

// NewWriter starts a set that may also name the pieces of previous.
func NewWriter(ctx context.Context, blobs blob.Store, owner string, previous *Set) *Writer {
	w := &Writer{previous: previous, number: 1}
	w.newBlob = func() blob.Writer { return blobs.Create(ctx, owner) }
	w.pieces = w.newBlob()
	for number := range previous.Blobs {
		w.number = max(w.number, number+1)
	}
	return w
}

// Add stores a piece.
func (w *Writer) Add(content []byte) (Piece, error) {
	var frame bytes.Buffer
	err := packing.Compress(&frame, func(plain io.Writer) error {
		_, err := plain.Write(content)
		return err
	})
	if err != nil {
		return Piece{}, err
	}
	piece := Piece{Blob: w.number, Length: int64(frame.Len()), CRC: crc32.ChecksumIEEE(frame.Bytes()), Chars: utf8.RuneCount(content)}
	piece.Offset = w.size
	w.size += piece.Length
	_, err = w.pieces.Write(frame.Bytes())
	return piece, err
}

// Finish stores the set, and returns chain with it as the head.
func (w *Writer) Finish(set *Set, chain job.Chain) (job.Chain, error) {
	pieces, err := w.pieces.Finish()
	if err != nil {
		return chain, err
	}
	set.Format = format
	set.Blobs = map[int]*blob.Ref{}
	for _, number := range set.blobNumbers() {
		set.Blobs[number] = w.previous.Blobs[number]
		if number == w.number {
			set.Blobs[number] = pieces
		}
	}
	chain.Stored += pieces.Size
	return appendSet(w.newBlob(), set, chain)
}

// blobNumbers returns the number of the blob of each piece that the set names.
func (s *Set) blobNumbers() (numbers []int) {
	for _, files := range [][]File{s.Turn, s.Total} {
		for _, file := range files {
			if file.LeftOut == "" {
				numbers = append(numbers, file.Patch.Blob)
			}
		}
	}
	for _, piece := range s.Originals {
		numbers = append(numbers, piece.Blob)
	}
	return numbers
}

func appendSet(blob blob.Writer, set any, chain job.Chain) (job.Chain, error) {
	if err := packing.Encode(blob, set); err != nil {
		return chain, err
	}
	head, err := blob.Finish()
	if err != nil {
		return chain, err
	}
	return job.Chain{Head: head, Packs: chain.Packs + 1, Stored: chain.Stored + head.Size}, nil
}

// Copy stores a set again under another owner, so that deleting either leaves the other whole.
func Copy(ctx context.Context, blobs blob.Store, head *blob.Ref, owner string) (job.Chain, error) {
	var chain job.Chain
	set, err := Load(ctx, blobs, head)
	if err != nil {
		return chain, err
	}
	if set.v1 != nil {
		sum, err := set.v1.sum(ctx, blobs)
		if err != nil {
			return chain, err
		}
		return appendSet(blobs.Create(ctx, owner), sum, chain)
	}
	for number, blob := range set.Blobs {
		copied := blobs.Create(ctx, owner)
		if _, err := io.Copy(copied, io.NewSectionReader(blobs.Open(ctx, blob), 0, blob.Size)); err != nil {
			return chain, err
		}
		if set.Blobs[number], err = copied.Finish(); err != nil {
			return chain, err
		}
		chain.Stored += blob.Size
	}
	return appendSet(blobs.Create(ctx, owner), set, chain)
}
