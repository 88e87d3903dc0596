package natsblob

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob/chunk"
)

const (
	listBatch = 2000
	// abandonedAfter is when the server deletes the consumer of a process that died while it listed.
	abandonedAfter = time.Minute
)

// List implements chunk.Place. It reads the messages' headers through a consumer, since NATS has no other way to leave their data out.
func (p *Place) List(ctx context.Context, owner string) ([]chunk.Entry, error) {
	config := jetstream.ConsumerConfig{
		HeadersOnly:       true,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: abandonedAfter,
	}
	if owner != chunk.AllOwners {
		config.FilterSubjects = []string{Subject(owner), movedSubject(owner, "*")}
	}
	consumer, err := p.stream.CreateConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("list what NATS holds: %w", err)
	}
	name := consumer.CachedInfo().Name
	defer func() { _ = p.stream.DeleteConsumer(ctx, name) }() // The server deletes it in the end.

	entries, err := p.drain(ctx, consumer)
	if err != nil {
		return nil, fmt.Errorf("list what NATS holds: %w", err)
	}
	return entries, nil
}

// drain returns an entry for each message that the consumer has to deliver.
func (p *Place) drain(ctx context.Context, consumer jetstream.Consumer) ([]chunk.Entry, error) {
	// In a cluster the consumer may run on a replica that lags, so the stream's leader is asked how far it has to get.
	stream, err := p.stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	var entries []chunk.Entry
	for {
		state, err := consumer.Info(ctx)
		if err != nil {
			return nil, err
		}
		if state.Delivered.Consumer != uint64(len(entries)) {
			return nil, errors.New("messages were lost on the way")
		}
		if state.NumPending == 0 || state.Delivered.Stream >= stream.State.LastSeq {
			return entries, nil
		}
		batch, err := consumer.FetchNoWait(listBatch)
		if err != nil {
			return nil, err
		}
		for message := range batch.Messages() {
			metadata, err := message.Metadata()
			if err != nil {
				return nil, err
			}
			entries = append(entries, entryOf(message.Subject(), metadata.Sequence.Stream))
		}
		if err := batch.Error(); err != nil {
			return nil, err
		}
	}
}

func entryOf(subject string, sequence uint64) chunk.Entry {
	entry := chunk.Entry{Position: sequence}
	if rest, isMoved := strings.CutPrefix(subject, movedPrefix); isMoved {
		entry.ID.Owner, entry.ID.Name, _ = strings.Cut(rest, ".")
	} else {
		entry.ID = chunk.Numbered(strings.TrimPrefix(subject, newPrefix), sequence)
	}
	return entry
}
