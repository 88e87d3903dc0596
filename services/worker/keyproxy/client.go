package keyproxy

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// Client is one CLI, with the commands that it runs, as the proxy knows it. It is safe for concurrent use.
type Client struct {
	proxy *Proxy
	// keys are the real keys by their stand-ins.
	keys map[string]string

	mu sync.Mutex
	// turn ends at EndTurn, and with it the requests that are in flight. It is nil until the turn's first request.
	turn    context.Context
	endTurn context.CancelFunc
	usage   job.Usage
	last    agent.ModelResponse
}

// grant is what a stand-in stands for.
type grant struct {
	client *Client
	key    string
}

// NewClient takes the real keys by their stand-ins, which do not work until Allow is called.
func (p *Proxy) NewClient(keys map[string]string) *Client { return &Client{proxy: p, keys: keys} }

// Allow makes the stand-ins work for new requests, until end is called.
func (c *Client) Allow() (end func()) {
	c.noteStatus(0)
	for standIn, key := range c.keys {
		c.proxy.active.Store(sha256.Sum256([]byte(standIn)), grant{client: c, key: key})
	}
	return func() {
		for standIn := range c.keys {
			c.proxy.active.Delete(sha256.Sum256([]byte(standIn)))
		}
	}
}

// EndTurn cuts off the requests in flight, and returns the usage that the API has reported since
// the last call. Asked is false if no request came this way, as with a cloud's own sign-in.
func (c *Client) EndTurn() (usage job.Usage, asked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn == nil {
		return job.Usage{}, false
	}
	c.endTurn()
	usage = c.usage
	c.turn = nil
	c.usage = job.Usage{}
	return usage, true
}

// currentTurn is called for each request.
func (c *Client) currentTurn() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn == nil {
		c.turn, c.endTurn = context.WithCancel(context.Background())
	}
	return c.turn
}

// LastResponse tells of the last response to a POST since Allow was called.
func (c *Client) LastResponse() agent.ModelResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (c *Client) noteStatus(status int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = agent.ModelResponse{Status: status}
}

func (c *Client) book(more job.Usage, cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage.Add(more)
	c.last.Cut = c.last.Cut || cut
}
