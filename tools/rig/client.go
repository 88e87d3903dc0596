package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// Args are a tool's arguments.
type Args = map[string]any

// Reply is a tool's result.
type Reply struct {
	Text       string
	Structured any
	IsError    bool
}

// Client calls tools, through one SDK or another. A failure of the protocol ends the test.
type Client struct {
	T testenv.T
	// Try is Call for when the protocol may fail.
	Try func(ctx context.Context, tool string, args Args) (Reply, error)
	// Session is set for the Go SDK.
	Session *mcp.ClientSession
}

type withHeaders http.Header

func (h withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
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

// Transport sends those headers with each request.
func Transport(url string, header http.Header) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: withHeaders(header)}, MaxRetries: -1}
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

// ReplyOf joins a result's text blocks.
func ReplyOf(result *mcp.CallToolResult) Reply {
	reply := Reply{Structured: result.StructuredContent, IsError: result.IsError}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			reply.Text += text.Text
		}
	}
	return reply
}

// Call calls a tool.
func (c *Client) Call(tool string, args Args) Reply {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	reply, err := c.Try(ctx, tool, args)
	testenv.Must(c.T, err)
	return reply
}

// Decode calls a tool that must succeed, and decodes its JSON.
func (c *Client) Decode(tool string, args Args, into any) {
	c.T.Helper()
	if reply := c.Call(tool, args); reply.IsError || json.Unmarshal([]byte(reply.Text), into) != nil {
		c.T.Fatalf("%s gave %.500s", tool, reply.Text)
	}
}

// Turn is the result of send_message.
type Turn struct {
	State, ContextID, SessionID, Output, RawError, JobID, Model, Hint, TraceID string
	Turn, NextOffset                                                           int
	DurationS                                                                  float64
	Usage                                                                      job.Usage
	ChangedFiles                                                               []string
	StructuredOutput                                                           any
	Joined                                                                     bool
	Denied                                                                     []job.Denial
}

// Conversation sends messages to one context.
type Conversation struct {
	Client *Client
	// Args go with every message.
	Args Args
}

// Talk begins a conversation under a new name.
func (c *Client) Talk(agent string, args ...Args) *Conversation {
	return &Conversation{Client: c, Args: merge(Args{"agent": agent, "context_id": job.NewToken()}, args)}
}

// Via returns the same conversation through another client.
func (c *Conversation) Via(client *Client) *Conversation {
	return &Conversation{Client: client, Args: c.Args}
}

func merge(first Args, more []Args) Args {
	all := maps.Clone(first)
	for _, args := range more {
		maps.Copy(all, args)
	}
	return all
}

// Send sends a message, however that ends.
func (c *Conversation) Send(text string, args ...Args) (turn Turn) {
	c.Client.T.Helper()
	c.Client.Decode("send_message", merge(c.Args, append(args, Args{"text": text})), &turn)
	return turn
}

// Go sends a message in the background. A failure of the protocol comes as the state "broken".
func (c *Conversation) Go(text string, args ...Args) <-chan Turn {
	done := make(chan Turn, 1)
	go func() {
		var turn Turn
		reply, err := c.Client.Try(context.Background(), "send_message", merge(c.Args, append(args, Args{"text": text})))
		if err == nil {
			err = json.Unmarshal([]byte(reply.Text), &turn)
		}
		if err != nil {
			turn = Turn{State: "broken", RawError: err.Error(), Output: reply.Text}
		}
		done <- turn
	}()
	return done
}

// Say sends a message that must complete without an error.
func (c *Conversation) Say(text string, args ...Args) Turn {
	c.Client.T.Helper()
	turn := c.Send(text, args...)
	turn.Want(c.Client.T, "completed", "")
	return turn
}

// Recalls checks that the model finds exactly these notes in the conversation.
func (c *Conversation) Recalls(notes string, args ...Args) Turn {
	c.Client.T.Helper()
	turn := c.Say("[[recall]]", args...)
	if want := "You told me: " + notes; turn.Output != want {
		c.Client.T.Fatalf("the answer is %q, want %q", turn.Output, want)
	}
	return turn
}

// Want checks the state, and that the error starts as given, or that there is none.
func (turn Turn) Want(t testenv.T, state, errorPrefix string) {
	t.Helper()
	if turn.State != state || !strings.HasPrefix(turn.RawError, errorPrefix) || errorPrefix == "" && turn.RawError != "" {
		t.Fatalf("the turn is %s (%.600s) with output %.300q, want %s (%s)", turn.State, turn.RawError, turn.Output, state, errorPrefix)
	}
}

// Contains ends the test unless text holds each of the parts.
func Contains(t testenv.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %.1500q", part, text)
		}
	}
}

// Lacks ends the test if text holds any of the parts.
func Lacks(t testenv.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Fatalf("%q should not be in %.600q", part, text[max(0, at-200):])
		}
	}
}
