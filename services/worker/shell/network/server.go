package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"time"

	"golang.org/x/net/netutil"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/egress"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// maxConnections bounds those on one listener. Further ones wait.
const maxConnections = 512

// server carries one sandbox's connections.
type server struct {
	plan    Plan
	dialer  dialer
	refused func(sandbox.Refusal)
	// trusting is for the addresses in the user's own settings, and checked for those that a command has chosen.
	trusting *http.Transport
	checked  *http.Transport
}

// Serve takes over a listener for each of the plan's addresses, and serves until ctx ends. It calls refused for each
// destination that is not allowed. env is the user's, which may name a proxy.
func (p Plan) Serve(ctx context.Context, listeners []net.Listener, env map[string]string, refused func(sandbox.Refusal)) {
	s := &server{plan: p, dialer: dialer{env: env, allowed: p.allowed}, refused: refused, trusting: egress.Transport(env)}
	s.checked = &http.Transport{DialContext: s.dialer.dialChecked, TLSClientConfig: s.trusting.TLSClientConfig, DisableCompression: true}
	for i, listener := range listeners {
		listeners[i] = netutil.LimitListener(listener, maxConnections)
	}
	context.AfterFunc(ctx, func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
		s.trusting.CloseIdleConnections()
		s.checked.CloseIdleConnections()
	})
	for i, f := range p.forwards {
		go s.forward(ctx, listeners[1+i], f.to)
	}

	relay := http.NewServeMux()
	relay.HandleFunc("GET /go/{proxy}/{path...}", s.relayGo)
	proxy := &http.Server{
		Handler:           s.proxyOr(relay),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	context.AfterFunc(ctx, func() { _ = proxy.Close() })
	go func() { _ = proxy.Serve(listeners[0]) }() // It ends only with ctx.
}

func (s *server) forward(ctx context.Context, listener net.Listener, to config.Destination) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer inside.Close()
			if outside, err := s.dialer.tunnel(ctx, to); err == nil {
				join(ctx, inside, inside, outside)
			}
		}()
	}
}

// proxyOr serves the requests that are meant for a proxy, and leaves the others to own.
func (s *server) proxyOr(own http.Handler) http.Handler {
	plain := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = r.In.URL }, Transport: s}
	plain.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	plain.ErrorLog = log.New(io.Discard, "", 0)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host == "" {
			own.ServeHTTP(w, r)
			return
		}
		to, err := s.check(r.URL)
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusForbidden)
		case r.Method == http.MethodConnect:
			s.connect(w, r, to)
		default:
			plain.ServeHTTP(w, r)
		}
	})
}

// RoundTrip sends a request that check has allowed. The user's own proxy may well lie on this machine.
func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	if proxy, _ := s.trusting.Proxy(r); proxy != nil {
		return s.trusting.RoundTrip(r)
	}
	return s.checked.RoundTrip(r)
}

// check returns the destination of a request, if that is allowed.
func (s *server) check(target *url.URL) (config.Destination, error) {
	scheme := "http"
	if target.Scheme == "https" {
		scheme = target.Scheme
	}
	destinations, err := config.ParseDestinations(scheme + "://" + target.Host)
	if err != nil || destinations[0].IsPattern() {
		return config.Destination{}, fmt.Errorf("%q is no host", target.Host)
	}
	to := destinations[0]
	if slices.ContainsFunc(s.plan.allowed, func(allowed config.Destination) bool { return allowed.Covers(to) }) {
		return to, nil
	}
	refusal := sandbox.Refusal{Action: sandbox.Reach, Subject: to.String()}
	s.refused(refusal)
	return config.Destination{}, errors.New("the sandbox does not let commands reach " + refusal.Subject)
}

func (s *server) connect(w http.ResponseWriter, r *http.Request, to config.Destination) {
	outside, err := s.dialer.tunnel(r.Context(), to)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = outside.Close()
		return
	}
	_, _ = io.WriteString(inside, "HTTP/1.1 200 Connection established\r\n\r\n") // If it fails, so does the copying.
	join(r.Context(), inside, buffered, outside)
}

// join copies both ways until the outside has nothing more to send or ctx ends, and then closes both connections.
func join(ctx context.Context, inside net.Conn, fromInside io.Reader, outside net.Conn) {
	closeBoth := func() {
		_ = inside.Close()
		_ = outside.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	go func() {
		_, _ = io.Copy(outside, fromInside)
		if half, ok := outside.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(inside, outside)
}
