// Package httpserver is the HTTP server of a long-running process. It answers the health probes from the moment that it
// listens, and passes other requests on once the process has started.
package httpserver

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
)

const (
	// maxHeaderBytes bounds what a connection can make the server hold before its token is checked.
	maxHeaderBytes = 64 << 10

	readHeaderTimeout = 10 * time.Second
	// idleTimeout is longer than a proxy's own, so that the proxy never reuses a connection that we are closing.
	idleTimeout     = 15 * time.Minute
	readyTimeout    = 2 * time.Second
	shutdownTimeout = 15 * time.Second
)

// Server serves /healthz, /readyz and, after Open, an application's handler.
type Server struct {
	address string
	server  *http.Server
	app     atomic.Pointer[application]
}

type application struct {
	handler http.Handler
	ready   func(context.Context) error
}

// Listen starts a server on a TCP address. With an empty address it returns a server that listens nowhere.
func Listen(address string) (*Server, error) {
	s := &Server{}
	// There is no write timeout, because a call lasts as long as its turn.
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes}
	if address == "" {
		return s, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s.address = listener.Addr().String()
	go func() { _ = s.server.Serve(listener) }() // Serve returns when Close is called.
	return s, nil
}

// Address returns the address that the server listens on, or "" if there is none.
func (s *Server) Address() string { return s.address }

// Open ends the start-up phase. From now on /readyz reports the result of ready, and other paths go to handler.
func (s *Server) Open(handler http.Handler, ready func(context.Context) error) {
	s.app.Store(&application{handler: handler, ready: ready})
}

// ServeHTTP answers the probes for any Host header, because a kubelet sends the pod's address.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	app := s.app.Load()
	switch {
	case r.URL.Path == "/healthz":
		WriteJSON(w, http.StatusOK, Status{Status: "ok"})
	case app == nil:
		WriteJSON(w, http.StatusServiceUnavailable, Status{Status: "starting"})
	case r.URL.Path == "/readyz":
		app.serveReadiness(w, r)
	default:
		app.handler.ServeHTTP(w, r)
	}
}

func (app *application) serveReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	err := app.ready(ctx)
	if err == nil {
		WriteJSON(w, http.StatusOK, Status{Status: "ok"})
		return
	}
	// Anyone may call the probe, and the error may name addresses, so only the log gets it.
	slog.WarnContext(ctx, "not ready", "error", err)
	status := Status{Status: "unavailable"}
	if notReady, ok := errors.AsType[*backend.NotReady](err); ok {
		status.Reason = notReady.Reason
	}
	WriteJSON(w, http.StatusServiceUnavailable, status)
}

// Close stops the server as Shutdown does. It may be called more than once.
func (s *Server) Close() { Shutdown(s.server) }

// Shutdown stops listening, gives the requests in flight some time to be answered, and then closes their connections.
func Shutdown(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		_ = server.Close() // Shutdown has closed the listener, which is all that could fail.
	}
}

// Status is the body of a probe's response.
type Status struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
}

// WriteJSON sends a response with a JSON body.
func WriteJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // A client that has left needs no answer.
}
