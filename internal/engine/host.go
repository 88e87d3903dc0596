package engine

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/httpserver"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// maxSocketPath is a little below the systems' limits, which are 104 and 108 bytes.
const maxSocketPath = 100

// HostOptions describe the process behind a socket.
type HostOptions struct {
	Settings *config.Settings
	Version  string
	// Handler serves the clients' requests, which the host has shown to be the owner's.
	Handler http.Handler
	// Maintenance serves the requests that SendMaintenance sends.
	Maintenance http.Handler
	// HasJobs reports whether any job is unfinished.
	HasJobs func() bool
	// StopProcess asks the process to stop, and must not block. It is nil for `serve`, which stops only on a signal.
	StopProcess func()
}

// Host is the engine's end of the socket.
type Host struct {
	options  HostOptions
	address  address
	lifetime *lifetime
	server   *http.Server

	stopWatching func()
	watching     sync.WaitGroup
}

// Listen opens the socket and publishes its address. The process must hold the store's lock, which proves that any socket or
// address in the data folder is stale.
func Listen(options HostOptions) (*Host, error) {
	h := &Host{options: options, address: address{Socket: socketPath(options.Settings), Key: rand.Text()}}
	listener, err := listenAndPublish(h.address, addressFile(options.Settings))
	if err != nil {
		return nil, fmt.Errorf("open the local socket: %w", err)
	}
	h.lifetime = &lifetime{version: options.Version, hasJobs: options.HasJobs, lastUsed: time.Now()}
	ctx, cancel := context.WithCancel(context.Background())
	h.stopWatching = cancel
	if options.StopProcess != nil {
		h.lifetime.stopProcess = h.stopProcess
		h.watching.Go(func() { h.lifetime.stopWhenIdle(ctx, options.Settings.EngineIdle.Duration) })
	}
	h.server = &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = h.server.Serve(listener) }() // Serve returns when Close is called.
	return h, nil
}

// socketPath prefers the state folder, and falls back to the temporary folder if the path would be too long.
func socketPath(settings *config.Settings) string {
	path := filepath.Join(settings.StateDir(), "engine.sock")
	if len(path) > maxSocketPath {
		return filepath.Join(os.TempDir(), "agentshim-"+job.NewToken()+".sock")
	}
	return path
}

func listenAndPublish(at address, file string) (net.Listener, error) {
	encoded, err := json.Marshal(at)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	_ = os.Remove(at.Socket) // If a stale socket stays, Listen reports it.
	listener, err := net.Listen("unix", at.Socket)
	if err != nil {
		return nil, err
	}
	err = os.Chmod(at.Socket, 0o600)
	if err == nil {
		err = os.WriteFile(file, encoded, 0o600)
	}
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

func (h *Host) stopProcess() {
	_ = os.Remove(h.address.Socket) // No new call should wait at a socket that is about to close.
	h.options.StopProcess()
}

// ServeHTTP answers status and stop requests itself, and passes all others to a handler.
func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+h.address.Key)) != 1 {
		askToRetry(w) // The client has read the previous engine's address.
		return
	}
	// Any local user can reach the console's relay, which adds the key.
	if strings.HasPrefix(r.URL.Path, controlPrefix) && r.Header.Get(api.BrowserHeader) != "" {
		http.NotFound(w, r)
		return
	}
	switch r.URL.Path {
	case statusPath:
		httpserver.WriteJSON(w, http.StatusOK, h.lifetime.status())
	case stopPath:
		mode := IfIdle
		if r.URL.Query().Has("now") {
			mode = EvenIfBusy
		}
		httpserver.WriteJSON(w, http.StatusOK, h.lifetime.requestStop(mode))
	default:
		if !h.lifetime.beginCall(r.Header.Get(api.VersionHeader)) {
			askToRetry(w)
			return
		}
		defer h.lifetime.endCall()
		if strings.HasPrefix(r.URL.Path, controlPrefix) {
			http.StripPrefix(controlPrefix, h.options.Maintenance).ServeHTTP(w, r)
		} else {
			h.options.Handler.ServeHTTP(w, r)
		}
	}
}

func askToRetry(w http.ResponseWriter) {
	w.Header().Set(api.LeavingHeader, "true")
	w.WriteHeader(http.StatusServiceUnavailable)
}

// Close withdraws the address, and gives the calls in flight some time to be answered.
func (h *Host) Close() {
	h.stopWatching()
	h.watching.Wait()
	_ = os.Remove(addressFile(h.options.Settings)) // A stale address does no harm.
	httpserver.Shutdown(h.server)
}
