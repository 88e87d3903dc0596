package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

// startTimeout is how long a request waits for an engine. It is long because the previous engine may still be draining.
const startTimeout = time.Minute

// Transport carries HTTP requests to the engine, and starts an engine whenever there is none. It is safe for concurrent use.
type Transport struct {
	settings *config.Settings
	version  string
	origin   string
	// start starts an engine, unless one is on its way. It does not wait for it.
	start func() error
}

// NewTransport returns a transport that sends the client's version and origin with every request.
func NewTransport(settings *config.Settings, version string, origin api.Origin) (*Transport, error) {
	encoded, err := origin.Encode()
	if err != nil {
		return nil, err
	}
	return &Transport{
		settings: settings,
		version:  version,
		origin:   encoded,
		start:    (&starter{settings: settings}).start,
	}, nil
}

// RoundTrip repeats a request only if no engine has acted on it. A request with a body must have GetBody.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	attempt := func() (*http.Response, error) {
		response, err := t.sendCopy(r)
		if !errors.Is(err, ErrNotRunning) {
			return response, backoff.Permanent(err)
		}
		if err := t.start(); err != nil {
			return nil, backoff.Permanent(err)
		}
		return nil, fmt.Errorf("%w, and none would start: see %s", err, logFile(t.settings))
	}
	intervals := &backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, Multiplier: 1.1, MaxInterval: 250 * time.Millisecond}
	return backoff.Retry(r.Context(), attempt, backoff.WithBackOff(intervals), backoff.WithMaxElapsedTime(startTimeout))
}

func (t *Transport) sendCopy(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(api.OriginHeader, t.origin)
	r.Header.Set(api.VersionHeader, t.version)
	if r.GetBody != nil {
		body, err := r.GetBody()
		if err != nil {
			return nil, err
		}
		r.Body = body
	}
	return send(t.settings, r)
}

// send sends a request to the engine that is running now. ErrNotRunning means that no engine has acted on it.
//
// Each request gets a new connection. On a reused one we could not tell whether an engine that closed it had read the request.
func send(settings *config.Settings, r *http.Request) (*http.Response, error) {
	to, err := readAddress(settings)
	if err != nil {
		return nil, ErrNotRunning
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", to.Socket)
		if err != nil {
			return nil, ErrNotRunning
		}
		return conn, nil
	}
	r.Header.Set("Authorization", "Bearer "+to.Key)
	transport := http.Transport{DisableKeepAlives: true, DialContext: dial}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if response.Header.Get(api.LeavingHeader) != "" {
		_ = response.Body.Close()
		return nil, ErrNotRunning
	}
	return response, nil
}

func readAddress(settings *config.Settings) (address, error) {
	encoded, err := os.ReadFile(addressFile(settings))
	if err != nil {
		return address{}, err
	}
	var to address
	err = json.Unmarshal(encoded, &to)
	return to, err
}
