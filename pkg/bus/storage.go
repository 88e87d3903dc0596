package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// storage is what writers need to cope with a full disk. It implements natsblob.Server.
type storage struct {
	streams *streams
	// supervisor is nil for a remote server, whose disk cannot be seen from here.
	supervisor *supervisor
}

func (s storage) CheckRoom() error {
	if s.supervisor != nil && !s.supervisor.server.HasRoom() {
		return ErrDiskFull
	}
	return nil
}

func (s storage) ExplainWrite(ctx context.Context, err error) error {
	if code := codeOf(err); code == codeServerFull || code == codeAccountFull {
		return fmt.Errorf("NATS is full: reset conversations that are no longer needed, or give it more room and restart it (%w)", err)
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	if cause := s.streams.checkWrites(ctx); codeOf(cause) == codeStreamFailed {
		return cause
	}
	return fmt.Errorf("write to NATS: %w", err)
}

// Purge first repairs an embedded server whose disk is full, because deleting is how a user makes room there.
func (s storage) Purge(ctx context.Context, stream jetstream.Stream, options ...jetstream.StreamPurgeOpt) error {
	if s.CheckRoom() != nil {
		s.supervisor.repair(ctx)
	}
	return s.streams.purge(ctx, stream, options...)
}
