// Package natsblob is the blob.Store on NATS JetStream.
//
// A blob is a list of messages, its chunks, in one stream. Each owner has a subject of its own.
// A small blob thus costs a single write, where NATS's object store would make two writes and a read.
package natsblob

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
)

const (
	// StreamName names the stream that holds the chunks.
	StreamName = "AGENTSHIM_BYTES"
	// MinPayload is the smallest max_payload that the server may have. A chunk is read back in base64, and must still fit a message.
	MinPayload = 1_000_000
	// chunkBytes is the size of each chunk but a blob's last. Stored blobs depend on it.
	chunkBytes = 512 << 10
)

// Subject returns the subject of an owner's chunks.
func Subject(owner string) string { return "agentshim.bytes." + owner }

// StreamConfig describes the stream that a Store needs. A full stream refuses new chunks, and never drops old ones.
func StreamConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: StreamName, Subjects: []string{Subject("*")}, Discard: jetstream.DiscardNew}
}

// Server deals with a NATS server whose disk is full, which JetStream's API reports poorly.
type Server interface {
	// CheckRoom fails if nothing new is to be stored.
	CheckRoom() error
	// ExplainWrite returns the cause of a failed write, and its remedy.
	ExplainWrite(ctx context.Context, err error) error
	// Purge deletes messages from a stream, if possible even when the disk is full.
	Purge(ctx context.Context, stream jetstream.Stream, options ...jetstream.StreamPurgeOpt) error
}

// Store implements blob.Store.
type Store struct {
	publisher jetstream.Publisher
	stream    jetstream.Stream
	server    Server
}

// New returns the store in a stream that was created from StreamConfig.
func New(publisher jetstream.Publisher, stream jetstream.Stream, server Server) *Store {
	return &Store{publisher: publisher, stream: stream, server: server}
}

// location is this store's part of a blob.Ref.
type location struct {
	// Chunks are the sequence numbers of the blob's messages.
	Chunks []uint64 `json:"chunks"`
}

// locate returns the owner and the chunks of a blob.
func locate(ref *blob.Ref) (owner string, chunks []uint64, err error) {
	var where location
	owner, err = blob.Locate(ref, &where)
	if err != nil {
		return "", nil, err
	}
	// Such a blob is not damaged, so callers must not give it up for lost.
	if ref.Size > 0 && len(where.Chunks) == 0 {
		return "", nil, fmt.Errorf("%w: they are not in NATS, but in a store that this agentshim does not use", blob.ErrUnreachable)
	}
	return owner, where.Chunks, nil
}

// Create implements blob.Store.
func (s *Store) Create(ctx context.Context, owner string) blob.Writer {
	return &writer{ctx: ctx, store: s, owner: owner, digest: sha256.New()}
}

// Open implements blob.Store.
func (s *Store) Open(ctx context.Context, ref *blob.Ref) io.ReaderAt {
	owner, chunks, err := locate(ref)
	return &reader{ctx: ctx, stream: s.stream, subject: Subject(owner), chunks: chunks, locateErr: err}
}

// Delete implements blob.Store.
func (s *Store) Delete(ctx context.Context, owner string) error {
	return s.server.Purge(ctx, s.stream, jetstream.WithPurgeSubject(Subject(owner)))
}

// DeleteBefore implements blob.Store.
func (s *Store) DeleteBefore(ctx context.Context, kept *blob.Ref) error {
	owner, chunks, err := locate(kept)
	if err != nil || len(chunks) == 0 {
		return err
	}
	return s.server.Purge(ctx, s.stream, jetstream.WithPurgeSubject(Subject(owner)), jetstream.WithPurgeSequence(chunks[0]))
}
