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

	"github.com/agentshim/agentshim/pkg/job"
)

// A blob is a list of messages in one stream, so a small one costs a single write where NATS's
// object store would make two and a read. A chunk comes back in base64 and must still fit a message.
const (
	chunkBytes = 512 << 10
	minPayload = 1_000_000
	// patience is how long a chunk is tried for: enough for a restart or a leader election.
	patience = 8 * time.Second
)

var (
	// ErrDamaged means that a blob is missing, or is not what was written.
	ErrDamaged = errors.New("stored bytes are missing or damaged")
	// ErrUnreachable means that a blob could not be read for now.
	ErrUnreachable = errors.New("cannot read from NATS")
)

func bytesSubject(owner string) string { return "agentshim.bytes." + owner }

// BlobWriter stores what is written to it, a chunk at a time.
type BlobWriter struct {
	ctx     context.Context
	bus     *Bus
	blob    job.Blob
	pending []byte
	digest  hash.Hash
}

// NewBlob starts a blob. The owner must be a job.NewToken, with or without a suffix.
func (b *Bus) NewBlob(ctx context.Context, owner string) *BlobWriter {
	return &BlobWriter{ctx: ctx, bus: b, blob: job.Blob{Owner: owner}, digest: sha256.New()}
}

func (w *BlobWriter) Write(data []byte) (int, error) {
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
func (w *BlobWriter) flush() error {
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
func (w *BlobWriter) Finish() (*job.Blob, error) {
	if len(w.pending) > 0 {
		if err := w.flush(); err != nil {
			return nil, err
		}
	}
	w.blob.SHA256 = hex.EncodeToString(w.digest.Sum(nil))
	return &w.blob, nil
}

// ReadBlob returns a whole blob, checked against its hash.
func (b *Bus) ReadBlob(ctx context.Context, blob *job.Blob) ([]byte, error) {
	var whole []byte
	for index := range blob.Chunks {
		chunk, err := b.readChunk(ctx, blob, index)
		if err != nil {
			return nil, err
		}
		whole = append(whole, chunk...)
	}
	if sum := sha256.Sum256(whole); hex.EncodeToString(sum[:]) != blob.SHA256 {
		return nil, ErrDamaged
	}
	return whole, nil
}

// OpenBlob reads parts of a blob, which the caller has to check. It keeps the last chunk, so
// reading in order is cheapest. It is not safe for concurrent use.
func (b *Bus) OpenBlob(ctx context.Context, blob *job.Blob) io.ReaderAt {
	return &blobReader{ctx: ctx, bus: b, blob: blob, index: -1}
}

type blobReader struct {
	ctx   context.Context
	bus   *Bus
	blob  *job.Blob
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

func (b *Bus) readChunk(ctx context.Context, blob *job.Blob, index int) ([]byte, error) {
	message, err := persist(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return b.bytes.GetMsg(ctx, blob.Chunks[index])
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	// After NATS was wiped, the same number may belong to someone else's bytes.
	if message.Subject != bytesSubject(blob.Owner) {
		return nil, ErrDamaged
	}
	return message.Data, nil
}

// DeleteBlobs deletes all the blobs of an owner.
func (b *Bus) DeleteBlobs(ctx context.Context, owner string) error {
	return b.purge(ctx, jetstream.WithPurgeSubject(bytesSubject(owner)))
}

// DeleteBlobsBefore deletes what the owner of kept stored before it.
func (b *Bus) DeleteBlobsBefore(ctx context.Context, kept *job.Blob) error {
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
