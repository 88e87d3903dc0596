package codex

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/egress"
)

const (
	tokenURLVariable = "CODEX_REFRESH_TOKEN_URL_OVERRIDE"
	defaultTokenURL  = "https://auth.openai.com/oauth/token"
	refreshTimeout   = time.Minute
	// saveTimeout is how long a CLI gets to write down its new tokens before the next may ask for some.
	saveTimeout   = 10 * time.Second
	pollInterval  = 20 * time.Millisecond
	maxTokenBytes = 1 << 20
)

// refreshGate stands between one CLI and the token server of a ChatGPT login. A refresh token works
// once, and a second use can end the login, but the CLIs that share a login take no lock. The gates
// do: the first request goes through, and the others find the new tokens in the login's file.
type refreshGate struct {
	authFile string
	tokenURL string
	client   http.Client
	server   http.Server
	// variables lead the CLI to the gate.
	variables map[string]string
}

// openRefreshGate starts a gate on loopback, for a CLI with that environment.
func openRefreshGate(authFile string, env map[string]string) (*refreshGate, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	path := "/" + rand.Text() // The path is a secret, since other users of the machine can reach the port.
	variables := egress.DirectLoopback(env)
	variables[tokenURLVariable] = "http://" + listener.Addr().String() + path
	transport := egress.Transport(env)
	transport.DisableKeepAlives = true
	g := &refreshGate{
		authFile:  config.RealPath(authFile),
		tokenURL:  cmp.Or(env[tokenURLVariable], defaultTokenURL),
		client:    http.Client{Transport: transport},
		variables: variables,
	}

	routes := http.NewServeMux()
	routes.Handle("POST "+path, g)
	g.server.Handler = routes
	g.server.ReadHeaderTimeout = 10 * time.Second
	go func() { _ = g.server.Serve(listener) }() // Serve returns when the gate is closed.
	return g, nil
}

func (g *refreshGate) close() { _ = g.server.Close() }

// ServeHTTP handles a request for new tokens. It holds the login's lock until the CLI has saved them.
func (g *refreshGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), refreshTimeout)
	defer cancel()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxTokenBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	lock := flock.New(g.authFile + ".agentshim-lock")
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		slog.Warn("cannot lock Codex's login, so several CLIs may refresh it at once", "error", err)
	}
	login, err := os.ReadFile(g.authFile)
	if err == nil && isSpent(body, login) {
		// Another CLI has refreshed the login. Given a reply with no tokens, this one reads the file again.
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
		return
	}
	status, err := g.forward(ctx, w, r.Header, body)
	if err != nil {
		http.Error(w, "the token server cannot be reached: "+err.Error(), http.StatusBadGateway)
		return
	}
	if status == http.StatusOK {
		g.waitForSave(login)
	}
}

// isSpent reports whether a request's refresh token has been replaced in the login.
func isSpent(request, login []byte) bool {
	var sent struct {
		Token json.RawMessage `json:"refresh_token"`
	}
	return json.Unmarshal(request, &sent) == nil && !bytes.Contains(login, sent.Token)
}

// forward passes a request on to the token server, and returns its status once the CLI has been sent the whole response.
func (g *refreshGate) forward(ctx context.Context, w http.ResponseWriter, header http.Header, body []byte) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.tokenURL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header = header.Clone()
	response, err := g.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxTokenBytes))
	if err != nil {
		return 0, err
	}
	maps.Copy(w.Header(), response.Header)
	w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(reply) // A CLI that has hung up saves nothing, and then waitForSave times out.
	_ = http.NewResponseController(w).Flush()
	return response.StatusCode, nil
}

// waitForSave returns once the login's file has changed and is whole, or after saveTimeout. The CLI writes it in place.
func (g *refreshGate) waitForSave(before []byte) {
	deadline := time.Now().Add(saveTimeout)
	for time.Now().Before(deadline) {
		login, err := os.ReadFile(g.authFile)
		if err == nil && json.Valid(login) && !bytes.Equal(login, before) {
			return
		}
		time.Sleep(pollInterval)
	}
}
