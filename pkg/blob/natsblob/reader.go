package natsblob

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
)

// reader reads parts of one blob. It caches the last chunk, so reading in order fetches each chunk once.
type reader struct {
	ctx     context.Context
	stream  jetstream.Stream
	subject string
	chunks  []uint64
	// locateErr is set if the reference could not be interpreted. Every read then fails with it.
	locateErr error

	cached *jetstream.RawStreamMsg
}

func (r *reader) ReadAt(into []byte, offset int64) (int, error) {
	if r.locateErr != nil {
		return 0, r.locateErr
	}
	if offset < 0 {
		return 0, fmt.Errorf("%w: the offset %d is negative", blob.ErrDamaged, offset)
	}
	read := 0
	for read < len(into) {
		rest, err := r.restOfChunk(offset + int64(read))
		if err != nil {
			return read, err
		}
		read += copy(into[read:], rest)
	}
	return read, nil
}

// restOfChunk returns the bytes from offset to the end of their chunk, or io.EOF if there are none.
func (r *reader) restOfChunk(offset int64) ([]byte, error) {
	index := offset / chunkBytes
	if index >= int64(len(r.chunks)) {
		return nil, io.EOF
	}
	chunk, err := r.fetch(r.chunks[index])
	if err != nil {
		return nil, err
	}
	start := int(offset % chunkBytes)
	if start >= len(chunk) {
		return nil, io.EOF
	}
	return chunk[start:], nil
}

func (r *reader) fetch(sequence uint64) ([]byte, error) {
	if r.cached != nil && r.cached.Sequence == sequence {
		return r.cached.Data, nil
	}
	message, err := retry(r.ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return r.stream.GetMsg(ctx, sequence)
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, blob.ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("%w from NATS: %w", blob.ErrUnreachable, err)
	}
	// After NATS was wiped, the same sequence number may belong to another owner's bytes.
	if message.Subject != r.subject {
		return nil, blob.ErrDamaged
	}
	r.cached = message
	return message.Data, nil
}
