// Package natsblob is the chunk.Place on NATS JetStream.
//
// Each chunk is a message in one stream. A new chunk goes to its owner's subject, and is named after its sequence number.
// A small blob thus costs a single write, where NATS's object store would make two writes and a read.
// A chunk that comes with a name, from a bucket or a backup, gets a subject of its own.
package natsblob

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
)

const (
	// Name is what people are told of this place.
	Name = "NATS"
	// StreamName names the stream that holds the chunks.
	StreamName = "AGENTSHIM_BYTES"
	// MinPayload is the smallest max_payload that the server may have. A chunk is read back in base64, and must still fit a message.
	MinPayload = 1_000_000

	newPrefix   = "agentshim.bytes."
	movedPrefix = "agentshim.moved."
	// MovedSubjects are those of all the chunks that came with a name. A stream that the first release has created lacks them.
	MovedSubjects = movedPrefix + "*.*"
)

// Subject returns the subject of an owner's new chunks.
func Subject(owner string) string { return newPrefix + owner }

func movedSubject(owner, name string) string { return movedPrefix + owner + "." + name }

// StreamConfig describes the stream that a Place needs. A full stream refuses new chunks, and never drops old ones.
func StreamConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: StreamName, Subjects: []string{Subject("*"), MovedSubjects}, Discard: jetstream.DiscardNew}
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

// Place implements chunk.Place.
type Place struct {
	publisher jetstream.Publisher
	stream    jetstream.Stream
	server    Server
}

// New returns the place in a stream that was created from StreamConfig.
func New(publisher jetstream.Publisher, stream jetstream.Stream, server Server) *Place {
	return &Place{publisher: publisher, stream: stream, server: server}
}

func (p *Place) String() string { return Name }

// Create implements chunk.Place.
func (p *Place) Create(ctx context.Context, owner string) chunk.Sink {
	return &sink{ctx: ctx, place: p, subject: Subject(owner)}
}

type sink struct {
	ctx       context.Context
	place     *Place
	subject   string
	sequences []uint64
}

func (s *sink) Add(data []byte) error {
	var sequence uint64
	err := blob.Patiently(s.ctx, func() (err error) {
		sequence, err = s.place.publish(s.ctx, s.subject, data)
		return err
	})
	s.sequences = append(s.sequences, sequence)
	return err
}

func (s *sink) Finish() (chunk.Location, error) { return chunk.Location{Sequences: s.sequences}, nil }

// Put implements chunk.Place.
func (p *Place) Put(ctx context.Context, id chunk.ID, data []byte) error {
	_, err := p.publish(ctx, movedSubject(id.Owner, id.Name), data)
	return err
}

// publish stores one chunk. A retry may store it twice, which is harmless: only one copy is ever read.
func (p *Place) publish(ctx context.Context, subject string, data []byte) (sequence uint64, err error) {
	if err := p.server.CheckRoom(); err != nil {
		return 0, err
	}
	ack, err := retry(ctx, func(ctx context.Context) (*jetstream.PubAck, error) { return p.publisher.Publish(ctx, subject, data) })
	if err != nil {
		return 0, p.server.ExplainWrite(ctx, err)
	}
	return ack.Sequence, nil
}

// Get implements chunk.Place.
func (p *Place) Get(ctx context.Context, id chunk.ID) ([]byte, error) {
	if sequence, err := strconv.ParseUint(id.Name, 10, 64); err == nil && sequence > 0 {
		data, err := get(ctx, Subject(id.Owner), func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return p.stream.GetMsg(ctx, sequence)
		})
		if !errors.Is(err, blob.ErrDamaged) {
			return data, err
		}
	}
	subject := movedSubject(id.Owner, id.Name)
	return get(ctx, subject, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return p.stream.GetLastMsgForSubject(ctx, subject)
	})
}

// get returns the data of the message that request finds, if the message has that subject.
func get(ctx context.Context, subject string, request func(context.Context) (*jetstream.RawStreamMsg, error)) ([]byte, error) {
	message, err := retry(ctx, request)
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, blob.ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("%w from NATS: %w", blob.ErrUnreachable, err)
	}
	// After NATS was wiped, the same sequence number may belong to another owner's bytes.
	if message.Subject != subject {
		return nil, blob.ErrDamaged
	}
	return message.Data, nil
}

// Remove implements chunk.Place.
func (p *Place) Remove(ctx context.Context, entries []chunk.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	// Purging nothing gets a server with a full disk to delete again, or says why it cannot.
	if err := p.purge(ctx, Subject("none")); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := p.stream.DeleteMsg(ctx, entry.Position); err != nil && !p.isGone(ctx, entry.Position) {
			return fmt.Errorf("delete from NATS: %w", err)
		}
	}
	return nil
}

// isGone is needed because the client keeps only the text of the reason for which a message was not deleted.
func (p *Place) isGone(ctx context.Context, sequence uint64) bool {
	_, err := p.stream.GetMsg(ctx, sequence)
	return errors.Is(err, jetstream.ErrMsgNotFound)
}

// Delete implements chunk.Place.
func (p *Place) Delete(ctx context.Context, owner string) error {
	if err := p.purge(ctx, Subject(owner)); err != nil {
		return err
	}
	return p.purge(ctx, movedSubject(owner, "*"))
}

func (p *Place) purge(ctx context.Context, subject string) error {
	return p.server.Purge(ctx, p.stream, jetstream.WithPurgeSubject(subject))
}
