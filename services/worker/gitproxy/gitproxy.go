// Package gitproxy lets an agent's git fetch from its conversation's repositories, with credentials that stay in the worker.
//
// Each CLI has a Proxy of its own, which serves git's smart HTTP protocol and Git LFS downloads on loopback. It answers only
// during that CLI's turns, only to a token that no other conversation can read, and only for reading. The agent's git finds
// it through settings that lie outside the workspace: see config.go.
package gitproxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/redact"
)

// Remotes reaches repositories for one caller. Each call checks that caller's right.
type Remotes interface {
	// UploadPack makes one stateless exchange with a repository. Without a request, it gives the advertisement.
	UploadPack(ctx context.Context, address, protocol string, request io.Reader, response io.Writer) error
	// FetchLFSObject streams one file from a repository's LFS server.
	FetchLFSObject(ctx context.Context, address, oid string, size int64, to io.Writer) error
}

// Grant is what one turn may fetch.
type Grant struct {
	// Addresses are those of the conversation's repositories and their submodules.
	Addresses []string
	Remotes   Remotes
	// AsFallback says that the agent has the user's own ways to a remote, and that git tries those first. It is the same in
	// all of a proxy's grants.
	AsFallback bool
	// MaxBytes bounds each response.
	MaxBytes int64
	// Secrets are masked in the errors that the agent is shown.
	Secrets redact.Secrets
}

// Proxy serves one CLI and the commands that it runs. It is safe for concurrent use.
type Proxy struct {
	// tempDir is the CLI's temporary folder, which gets git's settings.
	tempDir string
	token   string
	server  http.Server

	mu sync.Mutex
	// url is empty until the first grant has started the server.
	url    string
	closed bool
	// addresses are those that git's settings name. A request gives its repository by the position in this list.
	addresses []string
	// turn is nil between turns.
	turn *turn
}

// New returns a proxy for a CLI that has that temporary folder, and Parameters in its environment.
// It neither listens nor writes anything until it gets a grant.
func New(tempDir string) *Proxy {
	p := &Proxy{tempDir: tempDir, token: rand.Text()}
	routes := http.NewServeMux()
	routes.Handle("GET /{repository}/info/refs", p.duringTurn(advertise))
	routes.Handle("POST /{repository}/git-upload-pack", p.duringTurn(uploadPack))
	routes.Handle("POST /{repository}/git-receive-pack", p.duringTurn(refusePush))
	routes.Handle("POST /{repository}/info/lfs/objects/batch", p.duringTurn(listLFSObjects))
	routes.Handle("GET /{repository}/info/lfs/objects/{oid}/{size}", p.duringTurn(sendLFSObject))
	p.server.Handler = routes
	p.server.ReadHeaderTimeout = 10 * time.Second
	p.server.IdleTimeout = time.Minute
	p.server.MaxHeaderBytes = 16 << 10
	p.server.ErrorLog = log.New(io.Discard, "", 0)
	return p
}

// Allow serves a grant until ctx ends or revoke is called, which cuts off the requests in flight and waits for them.
// It touches neither the disk nor the network if the addresses are those of the last turn.
func (p *Proxy) Allow(ctx context.Context, grant Grant) (revoke func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.configure(withGitSuffixes(grant.Addresses), grant.AsFallback); err != nil {
		return nil, err
	}
	current := newTurn(ctx, grant)
	p.turn = current
	return func() {
		p.mu.Lock()
		p.turn = nil
		p.mu.Unlock()
		current.end()
	}, nil
}

// configure starts the server if need be, and sends git there for these addresses.
func (p *Proxy) configure(addresses []string, asFallback bool) error {
	if p.closed || slices.Equal(addresses, p.addresses) {
		return nil
	}
	if p.url == "" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		p.url = "http://" + listener.Addr().String()
		go func() { _ = p.server.Serve(listener) }() // Serve returns when Close is called.
	}
	p.addresses = nil
	settings := gitConfig{tempDir: p.tempDir, url: p.url, token: p.token, addresses: addresses, asFallback: asFallback}
	if err := settings.write(); err != nil {
		return err
	}
	p.addresses = addresses
	return nil
}

// Close stops the server. It may be called again.
func (p *Proxy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	_ = p.server.Close()
}

// duringTurn returns a handler that serves only the requests that the running turn may make.
// It never answers 401, at which git would ask for a password.
func (p *Proxy) duringTurn(serve func(*exchange) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current, address := p.join(r)
		if current == nil {
			http.Error(w, "Fetching works only during this conversation's turns, and only from its repositories.", http.StatusForbidden)
			return
		}
		defer current.requests.Done()
		current.serve(w, r, address, serve)
	})
}

// join counts a request among the running turn's, and returns that turn and the request's repository. It returns nil to refuse.
func (p *Proxy) join(r *http.Request) (*turn, string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	hasToken := subtle.ConstantTimeCompare([]byte(r.Header.Get(tokenHeader)), []byte(p.token)) == 1
	position, err := strconv.Atoi(r.PathValue("repository"))
	if !hasToken || p.turn == nil || err != nil || position < 0 || position >= len(p.addresses) {
		return nil, ""
	}
	p.turn.requests.Add(1)
	return p.turn, p.addresses[position]
}
