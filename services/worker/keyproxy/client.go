package keyproxy

import (
	"context"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// Client is one CLI, with the commands that it runs, as the proxy knows it. It is safe for concurrent use.
//
// For each turn, call Allow, then the function that it returns once the CLI is done, and then EndTurn.
type Client struct {
	proxy *Proxy
	// keys are the real keys by their stand-ins.
	keys map[string]string
	// memory has a unit for each byte of the requests that the proxy may hold for this client.
	memory *semaphore.Weighted

	mu sync.Mutex
	// turn ends at EndTurn, and with it the requests that are in flight. It is nil until the turn's first request.
	turn       context.Context
	cancelTurn context.CancelFunc
	usage      job.Usage
	last       agent.ModelResponse
	// gate is nil if the turn has none.
	gate Gate
}

// NewClient takes the real keys by their stand-ins, which do not work until Allow is called.
// A stand-in for a cloud has no real key, since its routes sign.
func (p *Proxy) NewClient(keys map[string]string) *Client {
	return &Client{proxy: p, keys: keys, memory: semaphore.NewWeighted(maxBytesPerClient)}
}

// Allow makes the stand-ins work for new requests, until revoke is called. Requests in flight go on until EndTurn.
func (c *Client) Allow() (revoke func()) {
	c.setStatus(0)
	for standIn, key := range c.keys {
		c.proxy.grants.add(standIn, grant{client: c, key: key})
	}
	return func() {
		for standIn := range c.keys {
			c.proxy.grants.remove(standIn)
		}
	}
}

// SetGate has the requests pass a gate, until EndTurn.
func (c *Client) SetGate(gate Gate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate = gate
}

// Usage returns what EndTurn would, and ends nothing.
func (c *Client) Usage() job.Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usage
}

// EndTurn cuts off the requests in flight, and returns the usage that the API has reported since the
// last call. It returns false if no request came through the proxy, as with a CLI that signs in by itself.
func (c *Client) EndTurn() (job.Usage, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate = nil
	if c.turn == nil {
		return job.Usage{}, false
	}
	c.cancelTurn()
	c.turn = nil
	usage := c.usage
	c.usage = job.Usage{}
	return usage, true
}

// LastResponse tells how the API has answered the last request for the model since Allow was called.
func (c *Client) LastResponse() agent.ModelResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

// ReadDocument gets a path of the API, with the real keys in place of the header's stand-ins. It needs
// no Allow. All clients share the answer for an hour. If the API fails, it returns the last answer, or else nil.
func (c *Client) ReadDocument(path string, header http.Header) []byte {
	header = header.Clone()
	replaceTokens(header, func(standIn string) (string, bool) {
		key, ok := c.keys[standIn]
		return key, ok
	})
	return c.proxy.documents.read(path, header)
}

// joinTurn counts a request as part of the current turn, and returns a context that ends with that turn, and its gate.
func (c *Client) joinTurn() (context.Context, Gate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn == nil {
		c.turn, c.cancelTurn = context.WithCancel(context.Background())
	}
	return c.turn, c.gate
}

// setStatus begins the record of a new response.
func (c *Client) setStatus(status int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = agent.ModelResponse{Status: status}
}

func (c *Client) addUsage(r reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage.Add(r.increase)
	c.last.Cut = c.last.Cut || r.cut
}
