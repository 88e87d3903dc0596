// Package bus carries all that travels on NATS between gateways and workers:
//
//   - work, through a queue for each agent or as a direct offer (queue.go)
//   - requests to one worker, or to any or all of them (worker.go, takeover.go), and to all workers or all processes (census.go)
//   - announcements about a job, for those who wait for it (watch.go)
//
// The bus decides nothing. A message may be lost or repeated, and the broker is built to tolerate that.
// Different releases share the bus during an upgrade, so its subjects and the JSON of its messages must not change.
//
// The same connection serves the blob store (see Bus.Blobs), and the server is either remote (Connect) or in this process (Embed).
package bus

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/blob/natsblob"
	"github.com/agentshim/agentshim/pkg/bus/internal/embedded"
)

// Bus is one connection to NATS. Once Prepare has succeeded, it is safe for concurrent use.
type Bus struct {
	conn       *nats.Conn
	js         jetstream.JetStream
	streams    *streams
	reconnects *broadcast
	// supervisor is nil for a server in another process.
	supervisor *supervisor
}

// Embed runs a NATS server inside this process, with its files in dir and no socket, and connects to it.
func Embed(dir string) (*Bus, error) {
	server, err := embedded.Start(dir)
	if err != nil {
		return nil, err
	}
	b, err := connect("", 1, nats.InProcessServer(server))
	if err != nil {
		server.Close()
		return nil, err
	}
	b.streams.errStopped = ErrDiskFull
	b.supervisor = newSupervisor(server, b.streams.checkWrites, b.reconnects)
	return b, nil
}

func connect(url string, replicas int, options ...nats.Option) (*Bus, error) {
	reconnects := newBroadcast()
	options = append(options,
		nats.Name("agentshim"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(5*time.Second),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectHandler(func(*nats.Conn) { reconnects.signal() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Warn("NATS reports an error", "error", err)
		}),
	)
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, fmt.Errorf("reach NATS: %w", err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Bus{
		conn:       conn,
		js:         js,
		streams:    &streams{js: js, replicas: replicas, errStopped: ErrStoppedWriting},
		reconnects: reconnects,
	}, nil
}

// Prepare creates the streams that are missing, and leaves existing ones as the operator has tuned them.
// It must succeed before the bus is used.
func (b *Bus) Prepare(ctx context.Context) error {
	if !b.IsEmbedded() {
		return b.streams.open(ctx)
	}
	if b.streams.isOpen() { // The supervisor is using them.
		return nil
	}
	if err := b.streams.open(ctx); err != nil {
		return err
	}
	b.supervisor.start()
	return nil
}

// Close sends what is buffered, disconnects, and stops an embedded server.
func (b *Bus) Close() {
	b.conn.Close()
	if b.IsEmbedded() {
		b.supervisor.close()
	}
}

// IsEmbedded reports whether the server runs in this process, which is then its only client.
func (b *Bus) IsEmbedded() bool { return b.supervisor != nil }

// Reconnected returns a channel that is closed at the next reconnect. Messages may have been missed by then.
func (b *Bus) Reconnected() <-chan struct{} { return b.reconnects.next() }

// Chunks returns the place for blobs' chunks on this NATS.
func (b *Bus) Chunks() chunk.Place { return natsblob.New(b.js, b.streams.blobs, b.storage()) }

// Blobs returns a blob store on this NATS alone. A deployment's store comes from package backend.
func (b *Bus) Blobs() *chunk.Store { return chunk.NewStore(chunk.Unguarded{}, b.Chunks()) }

// CheckWrites fails if NATS cannot be reached or has stopped writing. The latter is ErrStoppedWriting or ErrDiskFull.
func (b *Bus) CheckWrites(ctx context.Context) error { return b.streams.checkWrites(ctx) }

// StoreID returns the ID of the store whose blobs this NATS holds, or "" if SetStoreID was never called.
func (b *Bus) StoreID(ctx context.Context) (string, error) { return b.streams.storeID(ctx) }

// SetStoreID records that this NATS holds the blobs of that store.
func (b *Bus) SetStoreID(ctx context.Context, id string) error { return b.streams.setStoreID(ctx, id) }

// AcceptMovedChunks lets a stream that the first release has created take chunks from a bucket or a backup.
func (b *Bus) AcceptMovedChunks(ctx context.Context) error { return b.streams.acceptMovedChunks(ctx) }

// RenumberChunks makes sure that an empty NATS gives no new chunk the name of one that another NATS has stored.
// It is for a NATS that takes another's place, while nothing writes to it.
func (b *Bus) RenumberChunks(ctx context.Context) error { return b.streams.renumberBlobs(ctx) }

func (b *Bus) storage() storage { return storage{streams: b.streams, supervisor: b.supervisor} }

// broadcast tells any number of waiters of an event that recurs.
type broadcast struct {
	mu      sync.Mutex
	pending chan struct{}
}

func newBroadcast() *broadcast { return &broadcast{pending: make(chan struct{})} }

// next returns a channel that the next signal closes.
func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pending
}

func (b *broadcast) signal() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.pending)
	b.pending = make(chan struct{})
}
