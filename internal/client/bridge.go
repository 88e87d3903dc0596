package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tmaxmax/go-sse"

	"github.com/agentshim/agentshim/pkg/lines"
)

const (
	// drainTime is how long the calls in flight may still be answered after the input ends, for scripts that pipe requests in.
	drainTime = 2 * time.Second
	// maxMessageBytes bounds a message from the gateway. The longest answer that is kept by default, 16 MiB, stays below it
	// even if every character is escaped.
	maxMessageBytes = 512 << 20
)

// Bridge carries MCP between a client's stdio and a gateway's /mcp. It passes messages on unchanged, so a new tool or
// method needs no change here. Each call is one HTTP request, so a gateway or an engine may be replaced between calls.
//
// It does not use the SDK's transports. The stdio one ends the session at the first line that is malformed or too long, and
// the HTTP one does not learn the protocol version from an initialize call that it only passes on.
type Bridge struct {
	client *Client
	path   string
	out    *messageWriter
	calls  callSet
	// protocol is the version that the initialize call has settled on. Newer clients name it in each request instead.
	protocol atomic.Pointer[string]
}

// NewBridge returns a bridge that writes to out, and adds query to the gateway's URL.
func NewBridge(client *Client, query url.Values, out io.Writer) *Bridge {
	return &Bridge{client: client, path: "/mcp?" + query.Encode(), out: &messageWriter{out: out}}
}

// Run serves the messages in the input, one a line, and returns soon after the input ends. Jobs go on without it.
// A line that is malformed or has more than maxLineBytes gets an error, and the session goes on.
func (b *Bridge) Run(ctx context.Context, in io.Reader, maxLineBytes int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := b.dispatchLines(ctx, in, maxLineBytes)
	deadline := time.AfterFunc(drainTime, cancel)
	defer deadline.Stop()
	b.calls.wait()
	return err
}

func (b *Bridge) dispatchLines(ctx context.Context, in io.Reader, maxLineBytes int) error {
	reader := lines.NewReader(in, maxLineBytes)
	for {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		line.Data = bytes.TrimSpace(bytes.TrimPrefix(line.Data, []byte("\ufeff")))
		switch {
		case line.Cut:
			message := fmt.Sprintf("the request has more than %d bytes (SHIM_MAX_BODY_BYTES)", maxLineBytes)
			b.out.writeError(idOfCutLine(line), jsonrpc.CodeInvalidRequest, message)
		case len(line.Data) > 0:
			b.dispatch(ctx, line.Data)
		}
	}
}

// dispatch starts or cancels a call. It drops responses and other notifications, for which a stateless gateway has no use.
func (b *Bridge) dispatch(ctx context.Context, line []byte) {
	request, err := decodeRequest(line)
	switch {
	case errors.Is(err, errNotOneObject):
		b.out.writeError(jsonrpc.ID{}, jsonrpc.CodeParseError, err.Error())
	case errors.Is(err, errBadID):
		b.out.writeError(jsonrpc.ID{}, jsonrpc.CodeInvalidRequest, err.Error())
	case err != nil:
		// Without an ID this may be the client's own error about us, and answering that could go on forever.
		if id := idOf(line); id.IsValid() {
			b.out.writeError(id, jsonrpc.CodeInvalidRequest, err.Error())
		}
	case request.method == "notifications/cancelled":
		b.calls.cancel(parseID(request.params.RequestID))
	case request.id.IsValid():
		b.calls.start(ctx, request.id, func(ctx context.Context) { b.serve(ctx, request) })
	}
}

// serve gives a call exactly one response, unless it is cancelled.
func (b *Bridge) serve(ctx context.Context, call request) {
	err := b.forward(ctx, call)
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, errNoSuchMethod):
		b.out.writeError(call.id, jsonrpc.CodeMethodNotFound, err.Error())
	default:
		b.out.writeError(call.id, jsonrpc.CodeInternalError, err.Error())
	}
}

var errNoSuchMethod = errors.New("no such method")

// forward posts a call to the gateway, and relays what comes back. It returns nil once it has relayed the response.
func (b *Bridge) forward(ctx context.Context, call request) error {
	response, err := b.client.do(ctx, http.MethodPost, b.path, call.line, b.header(call))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return b.relayStream(call, response.Body)
	}
	return b.relayBody(call, response)
}

// header returns the headers that MCP's streamable HTTP transport requires for a call.
func (b *Bridge) header(call request) http.Header {
	header := http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Method": {call.method}}
	if version := call.params.Meta.ProtocolVersion; version != "" {
		header.Set("Mcp-Protocol-Version", version)
	} else if version := b.protocol.Load(); version != nil {
		header.Set("Mcp-Protocol-Version", *version)
	}
	if name := cmp.Or(call.params.Name, call.params.TaskID); name != "" {
		header.Set("Mcp-Name", url.QueryEscape(name)) // This leaves our own names as they are, and makes any other fit for a header.
	}
	if call.params.Name == "send_message" {
		b.client.markNativeSession(header, call.params.Arguments.ContextID)
	}
	return header
}

// relayStream relays a stream's notifications as they come, and then its response.
func (b *Bridge) relayStream(call request, stream io.Reader) error {
	const lost = "the gateway went away, and a job that this call began may still run (see list_jobs): %w"
	for event, err := range sse.Read(lines.ToLineEnd(stream), &sse.ReadConfig{MaxEventSize: maxMessageBytes}) {
		if err != nil {
			return fmt.Errorf(lost, err)
		}
		data := []byte(event.Data)
		message, _ := jsonrpc.DecodeMessage(data) // An event with no message only keeps the stream alive.
		switch message := message.(type) {
		case *jsonrpc.Request:
			b.out.write(data)
		case *jsonrpc.Response:
			b.relayResponse(call, message, data)
			return nil
		}
	}
	return fmt.Errorf(lost, io.EOF)
}

// relayBody relays a response that is no stream. Whatever its status, it may hold a JSON-RPC response.
func (b *Bridge) relayBody(call request, response *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
	if err != nil {
		return err
	}
	message, _ := jsonrpc.DecodeMessage(body) // Any other body is reported below.
	if answer, ok := message.(*jsonrpc.Response); ok && json.Valid(body) {
		b.relayResponse(call, answer, body)
		return nil
	}
	// Before protocol 2026-07-28, the SDK's server reports an unknown method in plain text.
	if response.StatusCode == http.StatusBadRequest && bytes.Contains(body, []byte("JSON RPC not handled")) {
		return errNoSuchMethod
	}
	return newStatusError(response.StatusCode, body)
}

func (b *Bridge) relayResponse(call request, response *jsonrpc.Response, data []byte) {
	// Note the version first, because the client sends its next call as soon as it has this response.
	if call.method == "initialize" {
		var result struct {
			ProtocolVersion string `json:"protocolVersion"`
		}
		if json.Unmarshal(response.Result, &result) == nil && result.ProtocolVersion != "" {
			b.protocol.Store(&result.ProtocolVersion)
		}
	}
	b.out.write(data)
}

// callSet holds the calls in flight. The zero value is ready, and it is safe for concurrent use.
type callSet struct {
	running sync.WaitGroup
	// cancels maps a jsonrpc.ID to a *context.CancelFunc.
	cancels sync.Map
}

// start runs serve in a goroutine, with a context that cancel can end.
func (s *callSet) start(ctx context.Context, id jsonrpc.ID, serve func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	s.cancels.Store(id, &cancel)
	s.running.Go(func() {
		defer cancel()
		defer s.cancels.CompareAndDelete(id, &cancel) // The client may have used the ID again by now.
		serve(ctx)
	})
}

// cancel ends the wait for a call. Its job goes on.
func (s *callSet) cancel(id jsonrpc.ID) {
	if cancel, ok := s.cancels.Load(id); ok {
		(*cancel.(*context.CancelFunc))()
	}
}

func (s *callSet) wait() { s.running.Wait() }
