package keyproxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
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

// documents are what the worker itself reads from the API, such as the account's policy. Stand-ins cannot reach them.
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

// ReadDocument gets a path of the API with the real keys in place of the header's stand-ins. All
// clients share the answer for an hour. If the API fails, it returns the last answer, or else nil.
func (c *Client) ReadDocument(path string, header http.Header) []byte {
	header = header.Clone()
	for _, name := range keyHeaders {
		value := header.Get(name)
		standIn := strings.TrimPrefix(value, "Bearer ")
		if key, ok := c.keys[standIn]; ok {
			header.Set(name, strings.TrimSuffix(value, standIn)+key)
		}
	}
	return c.proxy.documents.read(path, header)
}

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
	response, err := d.transport.RoundTrip(request) // an http.Client would take the key along on a redirect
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
