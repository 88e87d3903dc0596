package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/cli"
	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/config"
)

// httpServer answers the probes from the start, and all else once the service is open.
type httpServer struct {
	address string
	server  http.Server
	service atomic.Pointer[openService]
}

type openService struct {
	handler http.Handler
	check   func(context.Context) error
}

// listen with no address returns a server that serves nothing.
func listen(address, setting string) (*httpServer, error) {
	s := &httpServer{}
	if address == "" {
		return s, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: stop what uses that address, or set %s to another", err, setting)
	}
	s.address = listener.Addr().String()
	// No write timeout, since a call lasts as long as its turn. The idle one outlasts a proxy's own.
	s.server.Handler = s
	s.server.ReadHeaderTimeout = 10 * time.Second
	s.server.IdleTimeout = 15 * time.Minute
	go func() { _ = s.server.Serve(listener) }() // it returns when close is called
	return s, nil
}

func (s *httpServer) open(handler http.Handler, check func(context.Context) error) {
	s.service.Store(&openService{handler: handler, check: check})
}

// The probes take any Host, since a kubelet sends the pod's address.
func (s *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch service := s.service.Load(); {
	case r.URL.Path == "/healthz":
		writeStatus(w, http.StatusOK, "ok")
	case service == nil:
		writeStatus(w, http.StatusServiceUnavailable, "starting")
	case r.URL.Path == "/readyz":
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if err := service.check(ctx); err != nil {
			slog.WarnContext(ctx, "not ready", "error", err) // it may name addresses, so it stays in the log
			writeUnavailable(w, err)
			return
		}
		writeStatus(w, http.StatusOK, "ok")
	case service.handler == nil:
		http.NotFound(w, r)
	default:
		service.handler.ServeHTTP(w, r)
	}
}

func writeStatus(w http.ResponseWriter, code int, status string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintf(w, "{\"status\":%q}\n", status)
}

func writeUnavailable(w http.ResponseWriter, cause error) {
	notReady, ok := errors.AsType[*backend.NotReady](cause)
	if !ok {
		writeStatus(w, http.StatusServiceUnavailable, "unavailable")
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprintf(w, "{\"status\":\"unavailable\",\"reason\":%q}\n", notReady.Reason)
}

// close lets the calls in flight be answered. It may be repeated.
func (s *httpServer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close()
	}
}

// healthCommand is the probe for images that hold no other program.
func healthCommand() *cobra.Command {
	return &cobra.Command{
		Use: "health", Short: "Exit with 0 if the service at SHIM_LISTEN is ready", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address := config.Reachable(cmp.Or(os.Getenv("SHIM_LISTEN"), ":9910"))
			direct := &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{}}
			if err := (&client.Client{URL: "http://" + address, HTTP: direct}).Fetch(cmd.Context(), http.MethodGet, "/readyz", nil, new(any)); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), err)
				return cli.ExitFailed
			}
			return nil
		},
	}
}
