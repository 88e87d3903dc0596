// Package blob stores immutable bytes, such as long answers and the packs of a snapshot.
// Records refer to them by a Ref, which only the store that made it can interpret.
//
// Package chunk has the store, which keeps its bytes in NATS or in a bucket. Package blobtest has the suite that it must pass on each.
package blob

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
)

var (
	// ErrDamaged means that a blob is missing, or is not what was written. Trying again will not help.
	ErrDamaged = errors.New("stored bytes are missing or damaged")
	// ErrUnreachable means that this process cannot read a blob now. The blob itself may well be intact.
	ErrUnreachable = errors.New("cannot read stored bytes")
	// ErrNoAnswer means that a read or a write has failed in an outage of the store, which may pass by itself.
	ErrNoAnswer = errors.New("no answer")
	// ErrDeletionPaused means that nothing may be deleted for now. The deletion has to be tried again later.
	ErrDeletionPaused = errors.New("deleting is paused during a backup or a move")
)

// Store keeps blobs, grouped by their owner. Its reads and writes follow the Patience of their context.
// It is safe for concurrent use.
type Store interface {
	// Create starts a blob. The owner's name may have only letters, digits and hyphens.
	Create(ctx context.Context, owner string) Writer
	// Open returns a reader for parts of a blob, which the caller has to verify. Reading in order is cheapest.
	// The reader works until ctx ends, and is not safe for concurrent use. It fails with ErrDamaged or ErrUnreachable.
	Open(ctx context.Context, ref *Ref) io.ReaderAt
	// Delete deletes all the blobs of an owner. An owner without blobs is no error. It may fail with ErrDeletionPaused.
	Delete(ctx context.Context, owner string) error
	// List notes which blobs an owner has now, including what abandoned writers have stored.
	List(ctx context.Context, owner string) (Listing, error)
}

// Listing is the blobs that an owner had at one time.
type Listing interface {
	// DeleteExcept deletes the listed blobs, other than the kept ones, which need not be listed. It never touches what was stored
	// after the listing was made, however late it is called. It may be repeated, and may fail with ErrDeletionPaused.
	DeleteExcept(ctx context.Context, kept []*Ref) error
}

// Writer stores what is written to it as one blob. It is not safe for concurrent use.
// If it is abandoned, the bytes that it has stored stay until their owner is deleted.
type Writer interface {
	io.Writer
	// Finish makes the blob durable, and returns its reference.
	Finish() (*Ref, error)
}

// Write stores content as one blob.
func Write(ctx context.Context, store Store, owner string, content []byte) (*Ref, error) {
	writer := store.Create(ctx, owner)
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	return writer.Finish()
}

// maxPreallocation keeps a damaged reference from claiming more memory than its blob has bytes.
const maxPreallocation = 16 << 20

// Read returns a whole blob, verified against its hash.
func Read(ctx context.Context, store Store, ref *Ref) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, min(ref.Size, maxPreallocation)+bytes.MinRead))
	if _, err := content.ReadFrom(NewReader(ctx, store, ref)); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// NewReader returns a reader for a whole blob. In place of io.EOF, it fails with ErrDamaged if the bytes do not have the blob's hash.
func NewReader(ctx context.Context, store Store, ref *Ref) io.Reader {
	return &verifier{stored: io.NewSectionReader(store.Open(ctx, ref), 0, ref.Size), digest: sha256.New(), want: ref.sha256}
}

type verifier struct {
	stored io.Reader
	digest hash.Hash
	want   string
}

func (v *verifier) Read(into []byte) (int, error) {
	size, err := v.stored.Read(into)
	v.digest.Write(into[:size])
	if errors.Is(err, io.EOF) && hex.EncodeToString(v.digest.Sum(nil)) != v.want {
		return size, ErrDamaged
	}
	return size, err
}
