package diff

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// A set has a blob for each turn whose patches it still uses, and an open blob holds a chunk. So only the latest few stay open.
const (
	openBlobs  = 4
	chunkBytes = 512 << 10
)

// Reader reads a set's pieces. It is not safe for concurrent use.
type Reader struct {
	ctx    context.Context
	blobs  blob.Store
	refs   map[int]*blob.Ref
	opened *lru.Cache[int, io.ReaderAt]
	buffer []byte
}

// NewReader returns a reader that works until ctx ends.
func (s *Set) NewReader(ctx context.Context, blobs blob.Store) *Reader {
	return newReader(ctx, blobs, s.blobs)
}

func newReader(ctx context.Context, blobs blob.Store, refs map[int]*blob.Ref) *Reader {
	opened, _ := lru.New[int, io.ReaderAt](openBlobs) // the size is positive
	return &Reader{ctx: ctx, blobs: blobs, refs: refs, opened: opened, buffer: make([]byte, 16<<10)}
}

// Read returns the content of a piece.
func (r *Reader) Read(piece Piece) ([]byte, error) {
	var content bytes.Buffer
	if err := r.write(&content, piece); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// write streams the content of a piece. It can tell only at the end whether that was damaged.
func (r *Reader) write(out io.Writer, piece Piece) error {
	ref := r.refs[piece.Blob]
	if ref == nil || piece.Offset < 0 || piece.Length < 0 || piece.Length > ref.Size-piece.Offset {
		return blob.ErrDamaged
	}
	checksum := crc32.NewIEEE()
	compressed := io.TeeReader(io.NewSectionReader(r.open(piece.Blob), piece.Offset, piece.Length), checksum)
	plain, err := openFrame(compressed)
	if err != nil {
		return err
	}
	defer plain.Close()
	// Chars bounds the content, since no character is longer than UTFMax.
	limit := int64(piece.Chars) * utf8.UTFMax
	size, err := io.CopyBuffer(out, io.LimitReader(plain, limit+1), r.buffer)
	if err == nil && (size > limit || checksum.Sum32() != piece.CRC) {
		return blob.ErrDamaged
	}
	return err
}

func (r *Reader) open(number int) io.ReaderAt {
	opened, ok := r.opened.Get(number)
	if !ok {
		opened = r.blobs.Open(r.ctx, r.refs[number])
		r.opened.Add(number, opened)
	}
	return opened
}

// openFrame returns the content of a frame. Its errors are blob.ErrDamaged or blob.ErrUnreachable, unlike those of whoever is given it.
func openFrame(compressed io.Reader) (io.ReadCloser, error) {
	plain, err := frame.Open(compressed)
	return classifyingReader{plain}, envelope.Classify(err)
}

type classifyingReader struct{ io.ReadCloser }

func (r classifyingReader) Read(into []byte) (int, error) {
	size, err := r.ReadCloser.Read(into)
	if err == io.EOF {
		return size, err
	}
	return size, envelope.Classify(err)
}
