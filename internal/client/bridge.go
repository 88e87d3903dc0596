package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// Bridge carries MCP between a client's stdio and a gateway. It passes messages on as they are,
// so it needs no change when a tool or the protocol does, and it holds no state but the calls in flight.
type Bridge struct {
	Client *Client
	// Query goes on the gateway's URL.
	Query url.Values
	// MaxLine bounds a message from the client.
	MaxLine int
	Out     io.Writer

	mu sync.Mutex
	// protocol is the version that initialize settled on, for clients that still send one.
	protocol string
	cancels  map[string]context.CancelFunc
}

// message holds what the bridge reads of any message.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name      string          `json:"name"`
		TaskID    string          `json:"taskId"`
		RequestID json.RawMessage `json:"requestId"`
		Meta      struct {
			Protocol string `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`
	Result struct {
		Protocol string `json:"protocolVersion"`
	} `json:"result"`
}

// Run returns soon after the input ends. Jobs go on without it.
func (b *Bridge) Run(ctx context.Context, in io.Reader) error {
	const lastAnswers = 2 * time.Second // for a script that pipes its requests in
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.cancels = map[string]context.CancelFunc{}
	var calls sync.WaitGroup
	for lines := bufio.NewReader(in); ; {
		line, tooLong, err := readLine(lines, b.MaxLine)
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(line) > 0 {
			b.take(ctx, &calls, line, tooLong)
		}
		if err != nil {
			defer time.AfterFunc(lastAnswers, cancel).Stop()
			calls.Wait()
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

// readLine keeps the two ends of a line that is too long, since its ID lies at one of them.
func readLine(lines *bufio.Reader, limit int) (line []byte, tooLong bool, err error) {
	const end = 256
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = lines.ReadSlice('\n')
		line = append(line, piece...)
		tooLong = tooLong || len(line) > limit
		if tooLong && len(line) > 2*end {
			line = append(line[:end], line[len(line)-end:]...)
		}
	}
	return line, tooLong, err
}

var outerID = regexp.MustCompile(`^\{[^{]*?"id"\s*:\s*(-?\d+|"[^"\\]*")|"id"\s*:\s*(-?\d+|"[^"\\]*")[^}]*\}$`)

func (b *Bridge) take(ctx context.Context, calls *sync.WaitGroup, line []byte, tooLong bool) {
	var m message
	switch err := json.Unmarshal(line, &m); {
	case tooLong:
		var id json.RawMessage
		if found := outerID.FindSubmatch(line); found != nil && json.Valid(slices.Concat(found[1], found[2])) {
			id = slices.Concat(found[1], found[2])
		}
		b.fail(id, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the request has more than %d bytes (SHIM_MAX_BODY_BYTES)", b.MaxLine))
	case err != nil && m.Method == "":
		b.fail(nil, jsonrpc.CodeParseError, "each line must be one JSON-RPC message")
	case m.Method == "notifications/cancelled":
		b.endCall(m.Params.RequestID)
	case m.Method != "" && m.ID != nil: // a stateless gateway has no use for any other notification
		ctx, cancel := context.WithCancel(ctx)
		b.mu.Lock()
		b.cancels[string(m.ID)] = cancel
		b.mu.Unlock()
		calls.Go(func() {
			defer b.endCall(m.ID)
			if err := b.forward(ctx, &m, line); err != nil && ctx.Err() == nil {
				b.fail(m.ID, jsonrpc.CodeInternalError, err.Error())
			}
		})
	}
}

// endCall ends the wait for a request, and not its job.
func (b *Bridge) endCall(id json.RawMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cancel := b.cancels[string(id)]; cancel != nil {
		cancel()
		delete(b.cancels, string(id))
	}
}

func (b *Bridge) header(m *message) http.Header {
	b.mu.Lock()
	defer b.mu.Unlock()
	header := http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Method": {m.Method}}
	if protocol := cmp.Or(m.Params.Meta.Protocol, b.protocol); protocol != "" {
		header.Set("Mcp-Protocol-Version", protocol)
	}
	if name := cmp.Or(m.Params.Name, m.Params.TaskID); name != "" {
		header.Set("Mcp-Name", url.QueryEscape(name)) // no name of ours is changed by this
	}
	return header
}

func (b *Bridge) forward(ctx context.Context, request *message, line []byte) error {
	response, err := b.Client.do(ctx, http.MethodPost, "/mcp?"+b.Query.Encode(), line, b.header(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(response.Body)
		var compact bytes.Buffer
		if json.Compact(&compact, body) == nil && b.pass(compact.Bytes(), true) {
			return nil
		}
		if response.StatusCode == http.StatusBadRequest && bytes.Contains(body, []byte("JSON RPC not handled")) {
			b.fail(request.ID, jsonrpc.CodeMethodNotFound, "no such method")
			return nil
		}
		return cmp.Or(err, error(refusal(response.StatusCode, body)))
	}
	for events := bufio.NewReader(response.Body); ; {
		event, err := events.ReadBytes('\n')
		if err != nil {
			return fmt.Errorf("the gateway went away, and a job that this call began may still run (see list_jobs): %w", err)
		}
		if data, ok := bytes.CutPrefix(event, []byte("data:")); ok && b.pass(bytes.TrimSpace(data), false) {
			return nil
		}
	}
}

// pass writes out a message from the gateway, and reports whether it is a response.
func (b *Bridge) pass(data []byte, onlyResponse bool) bool {
	var m message
	_ = json.Unmarshal(data, &m) // a field of another type is left empty
	isResponse := m.Method == "" && m.ID != nil && string(m.ID) != "null"
	if isResponse || m.Method != "" && !onlyResponse {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.protocol = cmp.Or(m.Result.Protocol, b.protocol)
		_, _ = b.Out.Write(append(data, '\n')) // a client that has left also closes our input
	}
	return isResponse
}

func (b *Bridge) fail(id json.RawMessage, code int64, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = json.NewEncoder(b.Out).Encode(map[string]any{"jsonrpc": "2.0", "id": id, "error": jsonrpc.Error{Code: code, Message: text}})
}
