package natsblob

import (
	"context"
	"hash"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
)

// writer stores what is written to it, a chunk at a time.
type writer struct {
	ctx   context.Context
	store *Store
	owner string

	// pending is the start of the next chunk. The other fields describe the chunks that are stored.
	pending []byte
	chunks  []uint64
	size    int64
	digest  hash.Hash
}

func (w *writer) Write(data []byte) (int, error) {
	written := 0
	for written < len(data) {
		n := min(len(data)-written, chunkBytes-len(w.pending))
		w.pending = append(w.pending, data[written:written+n]...)
		if len(w.pending) == chunkBytes {
			if err := w.flush(); err != nil {
				return written, err
			}
		}
		written += n
	}
	return written, nil
}

// flush stores the pending bytes as one chunk. A retry may store it twice, which is harmless: the reference names only one copy.
func (w *writer) flush() error {
	if err := w.store.server.CheckRoom(); err != nil {
		return err
	}
	ack, err := retry(w.ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return w.store.publisher.Publish(ctx, Subject(w.owner), w.pending)
	})
	if err != nil {
		return w.store.server.ExplainWrite(w.ctx, err)
	}
	w.chunks = append(w.chunks, ack.Sequence)
	w.size += int64(len(w.pending))
	w.digest.Write(w.pending)
	w.pending = w.pending[:0]
	return nil
}

func (w *writer) Finish() (*blob.Ref, error) {
	if len(w.pending) > 0 {
		if err := w.flush(); err != nil {
			return nil, err
		}
	}
	return blob.NewRef(w.owner, w.size, w.digest.Sum(nil), location{Chunks: w.chunks})
}
