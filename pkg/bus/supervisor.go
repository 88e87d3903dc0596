package bus

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/bus/internal/embedded"
)

const (
	// superviseInterval is how often the server is checked.
	superviseInterval = 2 * time.Second
	// repairTimeout bounds the check and the wait for the client to reconnect.
	repairTimeout = 8 * time.Second
)

// supervisor restarts an embedded server that has stopped writing, which NATS does for good once a write has failed.
type supervisor struct {
	server      *embedded.Server
	checkWrites func(context.Context) error
	reconnects  *broadcast

	// lifetime ends at close.
	lifetime context.Context
	cancel   context.CancelFunc
	loop     sync.WaitGroup
	// mu is held while the server is repaired or stopped.
	mu sync.Mutex
}

func newSupervisor(server *embedded.Server, checkWrites func(context.Context) error, reconnects *broadcast) *supervisor {
	lifetime, cancel := context.WithCancel(context.Background())
	return &supervisor{server: server, checkWrites: checkWrites, reconnects: reconnects, lifetime: lifetime, cancel: cancel}
}

// start checks the server at intervals until close is called.
func (s *supervisor) start() {
	s.loop.Go(func() {
		for {
			select {
			case <-s.lifetime.Done():
				return
			case <-time.After(superviseInterval):
			}
			// While the disk is full, the reserve is saved for when a user deletes something.
			if s.server.HasRoom() {
				s.repair(s.lifetime)
			}
		}
	})
}

// repair makes sure that the server has room to delete, and restarts it if it has stopped writing.
// After a restart it waits until the client has reconnected.
func (s *supervisor) repair(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, repairTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		return
	}
	s.server.BalanceReserve()
	// A check that fails in another way, as by a timeout, proves nothing: the machine may be busy, or may just have woken.
	if s.server.IsUp() && !errors.Is(s.checkWrites(ctx), ErrDiskFull) {
		return
	}
	slog.WarnContext(ctx, "restarting the embedded NATS, which has stopped writing")
	reconnected := s.reconnects.next()
	if err := s.server.Restart(); err != nil {
		slog.ErrorContext(ctx, "cannot restart the embedded NATS; will try again", "error", err)
		return
	}
	select {
	case <-reconnected:
	case <-ctx.Done():
	case <-s.lifetime.Done():
	}
}

// close stops the checks and then the server.
func (s *supervisor) close() {
	s.cancel()
	s.loop.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server.Close()
}
