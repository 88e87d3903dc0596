package keyproxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/redact"
)

const (
	// A CLI's start waits for a document, so a failure is remembered too, though not for long.
	documentTimeout  = 5 * time.Second
	documentRetry    = time.Minute
	documentLifetime = time.Hour
	maxDocumentBytes = 1 << 20
)

// documents caches what the worker itself reads from the API, such as the account's policy. Stand-ins cannot reach those paths.
type documents struct {
	upstream  *url.URL
	transport http.RoundTripper
	secrets   redact.Secrets

	// mu is held during a request, so that CLIs that start together share it.
	mu     sync.Mutex
	byPath map[string]document
}

type document struct {
	body    []byte
	expires time.Time
}

func newDocuments(upstream *url.URL, transport http.RoundTripper, secrets redact.Secrets) *documents {
	return &documents{upstream: upstream, transport: transport, secrets: secrets, byPath: map[string]document{}}
}

// read returns the document from the cache, and first renews it if it has expired.
func (d *documents) read(path string, header http.Header) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.byPath[path]
	if time.Now().Before(known.expires) {
		return known.body
	}
	body, err := d.get(path, header)
	if err != nil {
		slog.Warn("a document of the model API cannot be read", "path", path, "error", err)
		d.byPath[path] = document{body: known.body, expires: time.Now().Add(documentRetry)}
		return known.body
	}
	d.byPath[path] = document{body: body, expires: time.Now().Add(documentLifetime)}
	return body
}

func (d *documents) get(path string, header http.Header) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), documentTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.upstream.JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := d.transport.RoundTrip(request) // An http.Client would take the key along on a redirect.
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	if err != nil {
		return nil, err
	}
	return []byte(d.secrets.String(string(body))), nil
}
