// Package embedded runs a NATS server inside this process, with no socket, and watches the room on its disk.
//
// NATS writes nothing more once a write has failed, not even a delete. So callers stop storing data before the disk is full
// (see HasRoom). In case another program takes the rest, a reserve file holds the room that a restart and a delete need.
package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/agentshim/agentshim/pkg/reserve"
)

const (
	// The headroom is the last twentieth of the disk, but no more than maxHeadroomBytes.
	maxHeadroomBytes = 64 << 20
	// deleteBytes is what a restart and a purge write, with a margin.
	deleteBytes  = 64 << 10
	reserveBytes = 256 << 10
)

// Server is a NATS server that can be restarted. InProcessConn and HasRoom are safe for concurrent use, and the other methods are not.
type Server struct {
	dir     string
	lock    *flock.Flock
	reserve *reserve.File
	// running is nil while the server is stopped.
	running atomic.Pointer[server.Server]
}

// Start starts a server with its files in dir.
func Start(dir string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// NATS has no lock of its own, and two servers on one folder would damage it.
	lock := flock.New(filepath.Join(dir, "lock"))
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !isLocked {
		return nil, fmt.Errorf("%s is in use by another agentshim process: stop that one, or set SHIM_DATA_DIR to another folder", dir)
	}
	s := &Server{dir: dir, lock: lock, reserve: reserve.New(filepath.Join(dir, "reserve"), reserveBytes)}
	if err := s.start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the server for good, and lets another process use its folder.
func (s *Server) Close() {
	s.Stop()
	_ = s.lock.Unlock() // The lock also ends with the process.
}

func (s *Server) start() error {
	s.BalanceReserve()
	nats, err := server.NewServer(&server.Options{
		JetStream:  true,
		StoreDir:   s.dir,
		SyncAlways: true,
		DontListen: true,
		NoSigs:     true,
		// The default limit follows the room that there is at the start, and would outlast a full disk.
		JetStreamMaxStore: math.MaxInt64 / 2,
	})
	if err != nil {
		return fmt.Errorf("configure the embedded NATS: %w", err)
	}
	nats.SetLogger(logger{}, false, false)
	nats.Start()
	if !nats.JetStreamEnabled() || !nats.ReadyForConnections(time.Minute) {
		shutDown(nats)
		return fmt.Errorf("the embedded NATS did not start: check that %s is writable", s.dir)
	}
	s.running.Store(nats)
	return nil
}

// Stop stops the server, if it is running, and waits for that.
func (s *Server) Stop() {
	if nats := s.running.Swap(nil); nats != nil {
		shutDown(nats)
	}
}

func shutDown(nats *server.Server) {
	nats.Shutdown()
	nats.WaitForShutdown()
}

// Restart stops the server and starts it again. After an error the server is stopped, and Restart may be called again.
func (s *Server) Restart() error {
	s.Stop()
	return s.start()
}

// IsUp reports whether the server runs with JetStream, which NATS turns off by itself when it runs out of room.
func (s *Server) IsUp() bool {
	nats := s.running.Load()
	return nats != nil && nats.JetStreamEnabled()
}

// InProcessConn implements nats.InProcessConnProvider, so that a client can also reconnect to a restarted server.
func (s *Server) InProcessConn() (net.Conn, error) {
	nats := s.running.Load()
	if nats == nil {
		return nil, errors.New("the embedded NATS is restarting")
	}
	return nats.InProcessConn()
}

// HasRoom reports whether the disk has more than its headroom free, so that new data may be stored.
func (s *Server) HasRoom() bool { return s.space().hasRoom() }

// BalanceReserve fills the reserve if the disk has room. Otherwise it releases as much of the reserve as a delete needs.
func (s *Server) BalanceReserve() {
	if s.HasRoom() {
		_ = s.reserve.Fill() // The next call tries again.
		return
	}
	for s.space().free < deleteBytes {
		if !s.reserve.Release() {
			return
		}
	}
}

// space is the size of a disk and its free part, in bytes.
type space struct{ total, free uint64 }

func (d space) hasRoom() bool { return d.free > min(d.total/20, maxHeadroomBytes) }

// space measures the server's disk. A disk that does not report its size counts as having room.
func (s *Server) space() space {
	usage, err := disk.Usage(s.dir)
	if err != nil || usage.Total == 0 {
		return space{total: math.MaxUint64, free: math.MaxUint64}
	}
	return space{total: usage.Total, free: usage.Free}
}

// logger passes on only those of the server's messages that an operator can act on.
type logger struct{}

func (logger) Noticef(string, ...any) {}
func (logger) Debugf(string, ...any)  {}
func (logger) Tracef(string, ...any)  {}

func (logger) Warnf(format string, args ...any) {
	slog.Warn("embedded NATS", "detail", fmt.Sprintf(format, args...))
}

func (logger) Errorf(format string, args ...any) {
	slog.Error("embedded NATS", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
