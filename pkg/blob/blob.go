// Package blob stores immutable bytes, such as long answers and the packs of a snapshot.
// Records refer to them by a Ref, which only the store that made it can interpret.
package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
)

var (
	// ErrDamaged means that a blob is missing, or is not what was written.
	ErrDamaged = errors.New("stored bytes are missing or damaged")
	// ErrUnreachable means that a blob could not be read for now.
	ErrUnreachable = errors.New("cannot read from NATS")
)

// Store keeps blobs, grouped by their owner. It is safe for concurrent use.
type Store interface {
	// Create starts a blob. The owner's name may have only letters, digits and hyphens.
	Create(ctx context.Context, owner string) Writer
	// Open reads parts of a blob, which the caller has to verify. Reading in order is cheapest.
	// The reader is not safe for concurrent use.
	Open(ctx context.Context, ref *Ref) io.ReaderAt
	// Delete deletes all the blobs of an owner.
	Delete(ctx context.Context, owner string) error
	// DeleteBefore deletes the blobs that the owner of kept created before it.
	DeleteBefore(ctx context.Context, kept *Ref) error
}

// Writer stores what is written to it as one blob.
type Writer interface {
	io.Writer
	// Finish makes the blob durable, and returns its reference.
	Finish() (*Ref, error)
}

// Ref refers to a stored blob.
type Ref struct {
	Owner  string   `json:"owner"`
	Chunks []uint64 `json:"chunks"`
	Size   int64    `json:"size"`
	SHA256 string   `json:"sha256"`
}

// Write stores content as one blob.
func Write(ctx context.Context, store Store, owner string, content []byte) (*Ref, error) {
	writer := store.Create(ctx, owner)
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	return writer.Finish()
}

// Read returns a whole blob, verified against its hash.
func Read(ctx context.Context, store Store, ref *Ref) ([]byte, error) {
	content := make([]byte, ref.Size)
	_, err := store.Open(ctx, ref).ReadAt(content, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	sum := sha256.Sum256(content)
	if hex.EncodeToString(sum[:]) != ref.SHA256 {
		return nil, ErrDamaged
	}
	return content, nil
}
