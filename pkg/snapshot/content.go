package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/gitindex"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// maxPageBytes is several times the largest page that is written.
const maxPageBytes = 16 << 20

// contentReader reads the frames of a stored tree until its context ends. It is not safe for concurrent use.
type contentReader struct {
	ctx   context.Context
	packs *packSet

	// contents belongs to the pack at. Only that one is kept open, since each holds a buffer.
	contents io.ReaderAt
	at       position
}

func newContentReader(ctx context.Context, packs *packSet) *contentReader {
	return &contentReader{ctx: ctx, packs: packs}
}

// open streams a content, and verifies it.
func (r *contentReader) open(c content) io.ReadCloser { return &contentStream{reader: r, rest: c} }

// readAll returns a content whose size the caller has checked.
func (r *contentReader) readAll(c content) ([]byte, error) {
	return (&contentStream{reader: r, rest: c}).readAll()
}

// page returns the entries of a page of the pack at a position.
func (r *contentReader) page(p page, at position) ([]entry, error) {
	return load(r.ctx, r.packs.cache, cacheKey{kind: kindPage, sum: p.SHA256}, func() ([]entry, int64, error) {
		if p.Size <= 0 || p.Size > maxPageBytes {
			return nil, 0, fmt.Errorf("%w: a page of an index has %d bytes", blob.ErrDamaged, p.Size)
		}
		payload, err := r.readAll(content{extents: []extent{p.in(at)}})
		if err != nil {
			return nil, 0, err
		}
		var entries []entry
		if err := envelope.Payload(payload).Decode(&entries); err != nil {
			return nil, 0, err
		}
		return entries, memoryOf(entries), checkEntries(entries)
	})
}

func (r *contentReader) openFrame(e extent) (io.ReadCloser, error) {
	if r.contents == nil || r.at != e.position() {
		p, err := r.packs.at(r.ctx, e.position())
		if err != nil {
			return nil, err
		}
		contents, err := r.packs.cache.contents(r.ctx, p)
		if err != nil {
			return nil, err
		}
		r.contents = contents
		r.at = e.position()
	}
	return frame.Open(io.NewSectionReader(r.contents, e.Offset, e.Length))
}

// contentStream reads a content part by part.
type contentStream struct {
	reader *contentReader
	// rest is what follows the current part.
	rest content

	// plain is the current part, which is decoded from frames. It has left bytes to go, and must hash to want.
	plain  io.Reader
	frames []io.Closer
	left   int64
	digest hash.Hash
	want   [sha256.Size]byte

	err error
}

func (s *contentStream) Read(into []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	if s.left == 0 && len(s.rest.extents) == 0 {
		return 0, io.EOF
	}
	n, err := s.read(into)
	switch {
	case errors.Is(err, blob.ErrUnreachable): // A failure of the connection says nothing about the stored bytes.
		s.err = err
	case s.reader.ctx.Err() != nil:
		s.err = context.Cause(s.reader.ctx)
	case err != nil:
		s.err = blob.ErrDamaged
	default:
		return n, nil
	}
	// No bytes come with the error, or a caller that knows the size would not see it.
	return 0, s.err
}

func (s *contentStream) readAll() ([]byte, error) {
	defer s.Close()
	data := make([]byte, s.rest.size())
	_, err := io.ReadFull(s, data)
	return data, err
}

func (s *contentStream) read(into []byte) (int, error) {
	if s.left == 0 {
		if err := s.openPart(); err != nil {
			return 0, err
		}
	}
	n, err := io.ReadFull(s.plain, into[:min(int64(len(into)), s.left)])
	s.digest.Write(into[:n])
	s.left -= int64(n)
	if s.left == 0 && [sha256.Size]byte(s.digest.Sum(nil)) != s.want {
		return 0, blob.ErrDamaged
	}
	return n, err
}

// openPart begins the next extent, or all of them if they are patches.
func (s *contentStream) openPart() error {
	s.closeFrames()
	count := 1
	if s.rest.isPatched {
		count = len(s.rest.extents)
	}
	for _, e := range s.rest.extents[:count] {
		plain, err := s.reader.openFrame(e)
		if err != nil {
			return err
		}
		s.frames = append(s.frames, plain)
		if s.rest.isPatched && s.plain != nil {
			s.plain = gitindex.Patch(s.plain, plain)
		} else {
			s.plain = plain
		}
		s.left = e.Size
		s.want = e.SHA256
	}
	s.rest.extents = s.rest.extents[count:]
	s.digest = sha256.New()
	return nil
}

func (s *contentStream) closeFrames() {
	for _, opened := range s.frames {
		_ = opened.Close() // It only returns a decoder to its pool.
	}
	s.frames = s.frames[:0]
}

func (s *contentStream) Close() error {
	s.closeFrames()
	s.err = fs.ErrClosed
	return nil
}
