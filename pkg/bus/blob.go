package bus

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
)

// A blob is a list of messages in one stream, so a small one costs a single write where NATS's
// object store would make two and a read. A chunk comes back in base64 and must still fit a message.
const (
	chunkBytes = 512 << 10
	minPayload = 1_000_000
	// patience is how long a chunk is tried for: enough for a restart or a leader election.
	patience = 8 * time.Second
)

func bytesSubject(owner string) string { return "agentshim.bytes." + owner }

// blobStore implements blob.Store.
type blobStore struct{ *Bus }

// Blobs returns the blobs that are stored in NATS.
func (b *Bus) Blobs() blob.Store { return blobStore{b} }

// blobWriter stores what is written to it, a chunk at a time.
type blobWriter struct {
	ctx     context.Context
	bus     *Bus
	blob    blob.Ref
	pending []byte
	digest  hash.Hash
}

// Create starts a blob. The owner must be a job.NewToken, with or without a suffix.
func (b blobStore) Create(ctx context.Context, owner string) blob.Writer {
	return &blobWriter{ctx: ctx, bus: b.Bus, blob: blob.Ref{Owner: owner}, digest: sha256.New()}
}

func (w *blobWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		size := min(len(rest), chunkBytes-len(w.pending))
		w.pending = append(w.pending, rest[:size]...)
		rest = rest[size:]
		if len(w.pending) == chunkBytes {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

// flush may store a chunk twice. That is harmless: the blob names the copy that counts.
func (w *blobWriter) flush() error {
	if err := w.bus.checkRoom(); err != nil {
		return err
	}
	ack, err := persist(w.ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return w.bus.js.Publish(ctx, bytesSubject(w.blob.Owner), w.pending)
	})
	if err != nil {
		return w.bus.explainWrite(w.ctx, err)
	}
	w.digest.Write(w.pending)
	w.blob.Size += int64(len(w.pending))
	w.blob.Chunks = append(w.blob.Chunks, ack.Sequence)
	w.pending = w.pending[:0]
	return nil
}

// Finish stores the rest and returns where the blob lies.
func (w *blobWriter) Finish() (*blob.Ref, error) {
	if len(w.pending) > 0 {
		if err := w.flush(); err != nil {
			return nil, err
		}
	}
	w.blob.SHA256 = hex.EncodeToString(w.digest.Sum(nil))
	return &w.blob, nil
}

// Open reads parts of a blob, which the caller has to check. It keeps the last chunk, so
// reading in order is cheapest. It is not safe for concurrent use.
func (b blobStore) Open(ctx context.Context, ref *blob.Ref) io.ReaderAt {
	return &blobReader{ctx: ctx, bus: b.Bus, blob: ref, index: -1}
}

type blobReader struct {
	ctx   context.Context
	bus   *Bus
	blob  *blob.Ref
	index int
	chunk []byte
}

func (r *blobReader) ReadAt(into []byte, offset int64) (n int, err error) {
	for n < len(into) {
		at := offset + int64(n)
		index := int(at / chunkBytes)
		within := int(at % chunkBytes)
		if index != r.index && index < len(r.blob.Chunks) {
			chunk, err := r.bus.readChunk(r.ctx, r.blob, index)
			if err != nil {
				return n, err
			}
			r.index = index
			r.chunk = chunk
		}
		if index != r.index || within >= len(r.chunk) {
			return n, io.EOF
		}
		n += copy(into[n:], r.chunk[within:])
	}
	return n, nil
}

func (b *Bus) readChunk(ctx context.Context, ref *blob.Ref, index int) ([]byte, error) {
	message, err := persist(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return b.bytes.GetMsg(ctx, ref.Chunks[index])
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, blob.ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", blob.ErrUnreachable, err)
	}
	// After NATS was wiped, the same number may belong to someone else's bytes.
	if message.Subject != bytesSubject(ref.Owner) {
		return nil, blob.ErrDamaged
	}
	return message.Data, nil
}

// Delete deletes all the blobs of an owner.
func (b blobStore) Delete(ctx context.Context, owner string) error {
	return b.purge(ctx, jetstream.WithPurgeSubject(bytesSubject(owner)))
}

// DeleteBefore deletes what the owner of kept stored before it.
func (b blobStore) DeleteBefore(ctx context.Context, kept *blob.Ref) error {
	return b.purge(ctx, jetstream.WithPurgeSubject(bytesSubject(kept.Owner)), jetstream.WithPurgeSequence(kept.Chunks[0]))
}

// purge is the way out of a full disk, so an embedded server is first made able to.
func (b *Bus) purge(ctx context.Context, options ...jetstream.StreamPurgeOpt) error {
	if b.checkRoom() != nil {
		b.mend(ctx)
	}
	return b.explainPurge(b.bytes.Purge(ctx, options...))
}

// persist tries a request again while NATS cannot be reached, but not once it has refused.
func persist[Reply any](ctx context.Context, request func(context.Context) (Reply, error)) (Reply, error) {
	return backoff.Retry(ctx, func() (Reply, error) {
		attempt, cancel := context.WithTimeout(ctx, patience/2)
		defer cancel()
		reply, err := request(attempt)
		if refusal, ok := errors.AsType[jetstream.JetStreamError](err); ok && isFinal(refusal.APIError()) {
			err = backoff.Permanent(err)
		}
		return reply, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
}

func isFinal(refusal *jetstream.APIError) bool {
	const noLeaderYet = 10008
	return refusal != nil && refusal.ErrorCode != noLeaderYet
}
