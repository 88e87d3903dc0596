package keyproxy

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
)

// Gate decides when a turn's requests may reach the model, and when the model's tool calls may reach the CLI.
// Its methods are called concurrently. Those that block must return an error once their context has ended.
type Gate interface {
	// Admit blocks while the model must not be asked, and no tool may start. It comes before each request,
	// and is the last thing before the CLI is sent a tool call.
	Admit(context.Context) error
	// Open is called for each admitted request to which the model may respond with tool calls.
	Open() Exchange
}

// Exchange is a gate's side of one request and its response.
type Exchange interface {
	// Awaited returns the IDs of the calls whose results the request may carry.
	Awaited() []string
	// Send is given those that the request does name. The API gets the request's last bytes once it has returned nil.
	Send(ctx context.Context, answered []string) error
	// Call blocks until the CLI may have the bytes that complete a tool call. An error cuts the response off before them.
	Call(context.Context, ToolCall) error
	// End is called once. whole is false if the request has failed or the response has broken off.
	End(whole bool)
}

// mayCallTools leaves out the requests that count tokens, and those in which Gemini CLI asks a question of its own.
func mayCallTools(r *http.Request) bool {
	isSideCall := func(suffix string) bool { return strings.HasSuffix(r.URL.Path, suffix) }
	sideCalls := []string{"/count_tokens", "/count-tokens", "/count-tokens:rawPredict", ":countTokens", ":generateContent"}
	return asksModel(r) && !slices.ContainsFunc(sideCalls, isSideCall)
}

// gatedWriter has the gate admit the bytes that complete a tool call. The meter finds that call on another goroutine. A worker
// that was frozen before this one woke could otherwise start a tool for a job that it has lost since.
type gatedWriter struct {
	http.ResponseWriter
	admit func() error
	// hasCall says that the next write completes a call.
	hasCall atomic.Bool
}

func (w *gatedWriter) Write(data []byte) (int, error) {
	if w.hasCall.Swap(false) {
		if err := w.admit(); err != nil {
			return 0, err
		}
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap lets a response be flushed.
func (w *gatedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// gatedBody is a request's body that looks for the IDs of tool calls as it is passed on, and asks a gate before its last bytes.
// An API does nothing with a request that is not whole, so the body need not be held in memory.
type gatedBody struct {
	io.Closer
	rest *bufio.Reader
	// missing are the IDs that have not been seen yet. tail is the end of what has been read, in which one may begin.
	missing []string
	found   []string
	tail    []byte
	// send is nil once it has been called.
	send func(found []string) error
}

func newGatedBody(ctx context.Context, r *http.Request, exchange Exchange) *gatedBody {
	body := &gatedBody{
		Closer:  r.Body,
		rest:    bufio.NewReader(r.Body),
		missing: exchange.Awaited(),
		send:    func(found []string) error { return exchange.Send(ctx, found) },
	}
	if r.Header.Get("Content-Encoding") != "" { // Nothing could be found in it, and the calls would stay open for ever.
		body.found = body.missing
		body.missing = nil
	}
	return body
}

func (b *gatedBody) Read(into []byte) (int, error) {
	n, err := b.rest.Read(into)
	b.search(into[:n])
	if _, next := b.rest.Peek(1); next != io.EOF || b.send == nil {
		return n, err
	}
	send := b.send
	b.send = nil
	if err := send(b.found); err != nil {
		return 0, err
	}
	return n, err
}

func (b *gatedBody) search(piece []byte) {
	if len(b.missing) == 0 {
		return
	}
	b.tail = append(b.tail, piece...)
	longest := 0
	b.missing = slices.DeleteFunc(b.missing, func(id string) bool {
		quoted := []byte(`"` + id + `"`)
		longest = max(longest, len(quoted))
		isThere := bytes.Contains(b.tail, quoted)
		if isThere {
			b.found = append(b.found, id)
		}
		return isThere
	})
	b.tail = slices.Delete(b.tail, 0, max(len(b.tail)-longest, 0))
}
