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

// List implements chunk.Place. In a cluster, only the list of all owners is sure to have the chunks of the last moments.
func (p *Place) List(ctx context.Context, owner string) ([]chunk.Entry, error) {
	stream, err := p.stream.Info(ctx)
	var entries []chunk.Entry
	if err == nil {
		entries, err = p.listHeaders(ctx, owner, stream.State.LastSeq)
	}
	if err == nil && owner == chunk.AllOwners {
		entries, err = p.appendNewest(ctx, entries, stream.State.LastSeq)
	}
	if err != nil {
		return nil, fmt.Errorf("list what NATS holds: %w", err)
	}
	return entries, nil
}

// listHeaders reads the messages up to last through a consumer, since NATS has no other way to leave their data out.
func (p *Place) listHeaders(ctx context.Context, owner string, last uint64) ([]chunk.Entry, error) {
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
		return nil, err
	}
	name := consumer.CachedInfo().Name
	defer func() { _ = p.stream.DeleteConsumer(ctx, name) }() // The server deletes it in the end.

	var entries []chunk.Entry
	for {
		state, err := consumer.Info(ctx)
		if err != nil {
			return nil, err
		}
		if state.Delivered.Consumer != uint64(len(entries)) {
			return nil, errors.New("messages were lost on the way")
		}
		if state.NumPending == 0 || state.Delivered.Stream >= last {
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

// appendNewest asks the stream's leader for the messages after the listed ones. The consumer may have run on a replica that lags.
func (p *Place) appendNewest(ctx context.Context, entries []chunk.Entry, last uint64) ([]chunk.Entry, error) {
	var listed uint64
	if len(entries) > 0 {
		listed = entries[len(entries)-1].Position
	}
	for listed < last {
		message, err := p.stream.GetMsg(ctx, listed+1, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entryOf(message.Subject, message.Sequence))
		listed = message.Sequence
	}
	return entries, nil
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
