package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/agentshim/agentshim/pkg/reserve"
)

const (
	// NATS stores nothing new once its disk has less than a twentieth free, or less than this if that is smaller.
	maxHeadroom = 64 << 20
	// deleteRoom is what a restart of the server and a purge write, with a margin.
	deleteRoom   = 64 << 10
	reserveBytes = 256 << 10
	// mendInterval is how often a server is looked at, in case it has stopped writing.
	mendInterval = 2 * time.Second
)

// embedded is a NATS server in this process. One whose write has failed writes nothing more, so it is kept
// from the last of its disk, and restarted if something else has taken that.
type embedded struct {
	dir string
	// server is nil during a restart.
	server atomic.Pointer[server.Server]

	// mu guards the rest, and is held during a restart.
	mu      sync.Mutex
	reserve *reserve.File
	closed  bool
	// mender runs Bus.mend, and is set by Prepare.
	mender *time.Timer
}

// Embed runs a NATS server inside this process, with its files in dir and no socket.
func Embed(dir string) (*Bus, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	e := &embedded{dir: dir, reserve: reserve.New(filepath.Join(dir, "reserve"), reserveBytes)}
	e.balanceReserve()
	if err := e.start(); err != nil {
		return nil, err
	}
	b, err := connect("", 1, nats.InProcessServer(e))
	if err != nil {
		e.close()
		return nil, err
	}
	b.embedded = e
	return b, nil
}

func (e *embedded) start() error {
	started, err := server.NewServer(&server.Options{
		JetStream: true, StoreDir: e.dir, SyncAlways: true, DontListen: true, NoSigs: true,
		// By default the limit follows the room that there was at the start, and would outlast a full disk.
		JetStreamMaxStore: math.MaxInt64 / 2,
	})
	if err != nil {
		return fmt.Errorf("configure the embedded NATS: %w", err)
	}
	started.SetLogger(serverLog{}, false, false)
	started.Start()
	if !started.JetStreamEnabled() || !started.ReadyForConnections(time.Minute) {
		started.Shutdown()
		started.WaitForShutdown()
		return fmt.Errorf("the embedded NATS did not start: check that %s is writable", e.dir)
	}
	e.server.Store(started)
	return nil
}

func (e *embedded) stop() {
	if running := e.server.Swap(nil); running != nil {
		running.Shutdown()
		running.WaitForShutdown()
	}
}

func (e *embedded) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	if e.mender != nil {
		e.mender.Stop()
	}
	e.stop()
}

// InProcessConn implements nats.InProcessConnProvider, so that the connection finds a restarted server.
func (e *embedded) InProcessConn() (net.Conn, error) {
	running := e.server.Load()
	if running == nil {
		return nil, errors.New("the embedded NATS is restarting")
	}
	return running.InProcessConn()
}

// space returns the disk's free bytes, and how many of them are not for new data. A disk that does not say counts as empty.
func (e *embedded) space() (free, headroom uint64) {
	usage, err := disk.Usage(e.dir)
	if err != nil || usage.Total == 0 {
		return math.MaxUint64, 0
	}
	return usage.Free, min(usage.Total/20, maxHeadroom)
}

func (e *embedded) hasRoom() bool {
	free, headroom := e.space()
	return free > headroom
}

// balanceReserve fills the reserve if the disk has room, and else spends as much of it as a purge needs.
func (e *embedded) balanceReserve() {
	if e.hasRoom() {
		_ = e.reserve.Fill() // it is tried again at each interval
		return
	}
	for {
		free, _ := e.space()
		if free >= deleteRoom || !e.reserve.Spend() {
			return
		}
	}
}

// checkRoom fails if an embedded server is to store nothing new.
func (b *Bus) checkRoom() error {
	if b.IsEmbedded() && !b.embedded.hasRoom() {
		return ErrDiskFull
	}
	return nil
}

// startMending looks after an embedded server until it is closed.
func (b *Bus) startMending() {
	e := b.embedded
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mender = time.AfterFunc(mendInterval, func() {
		if e.hasRoom() {
			b.mend(context.Background())
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if !e.closed {
			e.mender.Reset(mendInterval)
		}
	})
}

// mend makes room for an embedded server to delete, and restarts it if it has stopped writing.
func (b *Bus) mend(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
	defer cancel()
	e := b.embedded
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || b.conn.IsClosed() {
		return
	}
	e.balanceReserve()
	running := e.server.Load()
	isUp := running != nil && running.JetStreamEnabled()
	// A check that times out proves nothing: the machine may be busy, or just awake.
	if isUp && !errors.Is(b.CheckWrites(ctx), ErrDiskFull) {
		return
	}
	slog.WarnContext(ctx, "restarting the embedded NATS, which has stopped writing")
	reconnected := b.Reconnected()
	e.stop()
	e.balanceReserve()
	if err := e.start(); err != nil {
		slog.ErrorContext(ctx, "cannot restart the embedded NATS; trying on", "error", err)
		return
	}
	select {
	case <-reconnected:
	case <-ctx.Done():
	}
}

// serverLog passes on only what an operator can act on.
type serverLog struct{}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

func (serverLog) Warnf(format string, args ...any) {
	slog.Warn("embedded NATS", "detail", fmt.Sprintf(format, args...))
}

func (serverLog) Errorf(format string, args ...any) {
	slog.Error("embedded NATS", "detail", fmt.Sprintf(format, args...))
}

func (l serverLog) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
