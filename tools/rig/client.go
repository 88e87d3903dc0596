package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Args are a tool's arguments.
type Args = map[string]any

// Reply is a tool's result.
type Reply struct {
	Text       string
	Structured any
	IsError    bool
}

// callTimeout bounds a call that a test waits for.
const callTimeout = 3 * time.Minute

// Client calls tools through an MCP SDK. Its methods end the test if the protocol fails.
type Client struct {
	T testenv.T
	// Try calls a tool as Call does, but returns a failure of the protocol.
	Try func(ctx context.Context, tool string, args Args) (Reply, error)
	// Session is nil unless the client is the Go SDK's.
	Session *mcp.ClientSession
}

// headerTransport adds its headers to each request. A Host among them replaces the request's.
type headerTransport http.Header

func (h headerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, h)
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	return http.DefaultTransport.RoundTrip(r)
}

// Client connects as the owner.
func (s *Service) Client() *Client { return s.ClientAs(Token) }

// ClientAs connects with a token.
func (s *Service) ClientAs(token string) *Client {
	client := Dial(s.rig.T, s.URL+"/mcp", http.Header{"Authorization": {"Bearer " + token}})
	if s.rig.usage != nil {
		client.Try = s.rig.usage.watch(client.Try)
	}
	return client
}

// Dial connects the Go SDK's client over HTTP.
func Dial(t testenv.T, url string, header http.Header) *Client {
	t.Helper()
	return Connect(t, Transport(url, header), nil)
}

// HTTPClient returns a client that sends the headers with each request.
func HTTPClient(header http.Header) *http.Client {
	return &http.Client{Transport: headerTransport(header)}
}

// Transport returns an MCP transport that sends the headers with each request, and never retries.
func Transport(url string, header http.Header) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: HTTPClient(header), MaxRetries: -1}
}

// Connect connects the Go SDK's client over any transport.
func Connect(t testenv.T, transport mcp.Transport, options *mcp.ClientOptions) *Client {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "rig"}, options).Connect(context.Background(), transport, nil)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return &Client{T: t, Session: session, Try: func(ctx context.Context, tool string, args Args) (Reply, error) {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
		if err != nil {
			return Reply{}, err
		}
		return ReplyOf(result), nil
	}}
}

// ReplyOf converts the SDK's result, joining its text blocks.
func ReplyOf(result *mcp.CallToolResult) Reply {
	reply := Reply{Structured: result.StructuredContent, IsError: result.IsError}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			reply.Text += text.Text
		}
	}
	return reply
}

// Call calls a tool, whose reply may be an error.
func (c *Client) Call(tool string, args Args) Reply {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	reply, err := c.Try(ctx, tool, args)
	testenv.Must(c.T, err)
	return reply
}

// Decode calls a tool that must succeed, and decodes its JSON.
func (c *Client) Decode(tool string, args Args, into any) {
	c.T.Helper()
	reply := c.Call(tool, args)
	if reply.IsError || json.Unmarshal([]byte(reply.Text), into) != nil {
		c.T.Fatalf("%s gave %.500s", tool, reply.Text)
	}
}

// merge returns a copy of first, with the others' entries laid over it in order.
func merge(first Args, others ...Args) Args {
	all := maps.Clone(first)
	for _, args := range others {
		maps.Copy(all, args)
	}
	return all
}
