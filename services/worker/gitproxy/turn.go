package gitproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxRequestsAtOnce is as many as git-lfs makes. Further requests wait.
	maxRequestsAtOnce = 8
	// maxRequestsInTurn leaves room for a partial clone, which makes two or three for each old file that it fetches.
	maxRequestsInTurn = 20_000
	// maxRequestBytes holds the names of 300,000 objects.
	maxRequestBytes = 16 << 20
)

var (
	errTooManyRequests = fmt.Errorf("this turn has made %d requests to its repositories, which is the limit", maxRequestsInTurn)
	errTooLarge        = errors.New("the response is larger than a workspace may be (SHIM_MAX_WORKSPACE_MB): fetch less at a time")
)

// turn is a grant while it lasts.
type turn struct {
	grant  Grant
	ctx    context.Context
	cancel context.CancelFunc
	// requests are those in flight, and slots has an entry for each of them that is not waiting.
	requests sync.WaitGroup
	slots    chan struct{}
	count    atomic.Int64
}

func newTurn(ctx context.Context, grant Grant) *turn {
	ctx, cancel := context.WithCancel(ctx)
	return &turn{grant: grant, ctx: ctx, cancel: cancel, slots: make(chan struct{}, maxRequestsAtOnce)}
}

func (t *turn) end() {
	t.cancel()
	t.requests.Wait()
}

// serve runs a handler within the turn's limits, and tells git why if it fails.
func (t *turn) serve(w http.ResponseWriter, r *http.Request, address string, handle func(*exchange) error) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	stopWatchingClient := context.AfterFunc(r.Context(), cancel)
	defer stopWatchingClient()
	// A client that neither reads nor writes must not hold up the end of the turn.
	connection := http.NewResponseController(w)
	stopWatchingTurn := context.AfterFunc(t.ctx, func() {
		_ = connection.SetReadDeadline(time.Now())
		_ = connection.SetWriteDeadline(time.Now())
	})
	defer stopWatchingTurn()
	_ = connection.EnableFullDuplex() // The remote may respond before it has read the whole request.

	e := &exchange{ctx: ctx, remotes: t.grant.Remotes, address: address, request: r, response: w, room: t.grant.MaxBytes}
	e.refuse = e.refuseWithText
	err := t.inSlot(ctx, func() error { return handle(e) })
	switch {
	case err == nil:
	case e.hasResponded:
		panic(http.ErrAbortHandler) // It breaks the connection, so that git cannot take the response for whole.
	default:
		e.refuse(t.grant.Secrets.String(err.Error()))
	}
}

func (t *turn) inSlot(ctx context.Context, run func() error) error {
	if t.count.Add(1) > maxRequestsInTurn {
		return errTooManyRequests
	}
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
		return run()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// exchange is one request for one repository. What is written to it goes to the client at once.
type exchange struct {
	ctx      context.Context
	remotes  Remotes
	address  string
	request  *http.Request
	response http.ResponseWriter
	// refuse responds with an error, in a form that this request's client shows.
	refuse func(message string)
	// room is how many more bytes the response may have.
	room         int64
	hasResponded bool
}

func (e *exchange) Write(data []byte) (int, error) {
	e.room -= int64(len(data))
	if e.room < 0 {
		return 0, errTooLarge
	}
	e.hasResponded = true
	written, err := e.response.Write(data)
	if err != nil {
		return written, err
	}
	return written, http.NewResponseController(e.response).Flush()
}

// limited returns a body that fails once it has given maxRequestBytes.
func (e *exchange) limited(body io.ReadCloser) io.Reader {
	return http.MaxBytesReader(e.response, body, maxRequestBytes)
}

func (e *exchange) setContentType(name string) { e.response.Header().Set("Content-Type", name) }

func (e *exchange) refuseWithText(message string) {
	http.Error(e.response, message, http.StatusForbidden)
}
