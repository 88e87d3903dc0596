package bus

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/natsblob"
)

// Blobs returns the blob store on this NATS. Prepare must have succeeded.
func (b *Bus) Blobs() blob.Store { return natsblob.New(b.js, b.bytes, blobServer{b}) }

// blobServer implements natsblob.Server.
type blobServer struct{ bus *Bus }

func (s blobServer) CheckRoom() error { return s.bus.checkRoom() }

func (s blobServer) ExplainWrite(ctx context.Context, err error) error {
	return s.bus.explainWrite(ctx, err)
}

// Purge is the way out of a full disk, so an embedded server is first made able to.
func (s blobServer) Purge(ctx context.Context, stream jetstream.Stream, options ...jetstream.StreamPurgeOpt) error {
	if s.bus.checkRoom() != nil {
		s.bus.mend(ctx)
	}
	return s.bus.explainPurge(stream.Purge(ctx, options...))
}
