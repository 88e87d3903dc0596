package engine

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/mod/semver"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Host is an engine's socket.
type Host struct {
	Settings *config.Settings
	Version  string
	Handler  http.Handler
	// HasJobs reports whether any job is unfinished.
	HasJobs func() bool
	// Leave asks the process to stop. It is nil for `serve`.
	Leave func()

	address address
	server  http.Server

	mu       sync.Mutex
	calls    int
	lastUsed time.Time
	leaving  bool
	// outdated says that a newer binary has called, which may take over as soon as nothing runs.
	outdated bool
}

// Open listens. The process must hold the data folder, so that what it finds there is stale.
func (h *Host) Open() error {
	const maxSocketPath = 100 // the systems allow 104 or 108 bytes
	h.lastUsed = time.Now()
	h.address = address{Socket: filepath.Join(h.Settings.StateDir(), "engine.sock"), Key: rand.Text()}
	if err := os.MkdirAll(h.Settings.StateDir(), 0o700); err != nil {
		return err
	}
	if len(h.address.Socket) > maxSocketPath {
		h.address.Socket = filepath.Join(os.TempDir(), "agentshim-"+job.NewToken()+".sock")
	}
	_ = os.Remove(h.address.Socket) // Listen says if it mattered
	listener, err := net.Listen("unix", h.address.Socket)
	if err != nil {
		return fmt.Errorf("open the local socket: %w", err)
	}
	h.server.Handler = h
	h.server.ReadHeaderTimeout = 10 * time.Second
	go func() { _ = h.server.Serve(listener) }() // it returns when Close is called
	encoded, err := json.Marshal(h.address)
	return errors.Join(err, os.Chmod(h.address.Socket, 0o600), os.WriteFile(addressFile(h.Settings), encoded, 0o600))
}

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+h.address.Key)) != 1 {
		turnAway(w) // it has read the last engine's address
		return
	}
	switch r.URL.Path {
	case statusPath, stopPath:
		h.serveStatus(w, r.URL.Path == stopPath, r.URL.Query().Has("now"))
		return
	}
	if !h.enter(r.Header.Get(versionHeader)) {
		turnAway(w)
		return
	}
	defer h.exit()
	h.Handler.ServeHTTP(w, r)
}

func turnAway(w http.ResponseWriter) {
	w.Header().Set(leavingHeader, "true")
	w.WriteHeader(http.StatusServiceUnavailable)
}

func (h *Host) serveStatus(w http.ResponseWriter, stop, evenIfBusy bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := Status{PID: os.Getpid(), Version: h.Version, OnDemand: h.Leave != nil, Busy: h.isBusy()}
	if stop && status.OnDemand && (evenIfBusy || !status.Busy) {
		h.leave()
	}
	_ = json.NewEncoder(w).Encode(status) // a client that has left needs no answer
}

func (h *Host) enter(clientVersion string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Leave != nil && semver.IsValid(h.Version) && semver.Compare(clientVersion, h.Version) > 0 {
		h.outdated = true
		if !h.isBusy() {
			h.leave()
		}
	}
	if !h.leaving {
		h.calls++
	}
	return !h.leaving
}

func (h *Host) exit() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = h.calls - 1
	h.lastUsed = time.Now()
}

// isBusy and leave must be called with mu held.
func (h *Host) isBusy() bool { return h.calls > 0 || h.HasJobs() }

func (h *Host) leave() {
	h.leaving = true
	_ = os.Remove(h.address.Socket) // so that no new call waits at a socket that is closing
	h.Leave()
}

// LeaveWhenIdle returns when ctx ends.
func (h *Host) LeaveWhenIdle(ctx context.Context) {
	limit := h.Settings.EngineIdle.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(limit/4, 2*time.Second)):
		}
		h.mu.Lock()
		if h.isBusy() {
			h.lastUsed = time.Now()
		} else if h.outdated || time.Since(h.lastUsed) > limit {
			h.leave()
		}
		h.mu.Unlock()
	}
}

// Close lets the calls in flight be answered.
func (h *Host) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	_ = os.Remove(addressFile(h.Settings)) // a stale one does no harm
	if h.server.Shutdown(ctx) != nil {
		_ = h.server.Close()
	}
}
