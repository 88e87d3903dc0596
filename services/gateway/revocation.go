package gateway

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A check holds for this long, which spares a quick call and each chunk of a download another.
	accessCheckHolds = 25 * time.Millisecond
	// A request that neither reads nor writes is checked this often.
	accessCheckInterval = time.Second
)

// accessWatch ends a request whose caller signs out, is revoked, or loses a right while it lasts.
// It asks the store and the callers file again, so that works through any gateway.
type accessWatch struct {
	check  func() error
	cancel context.CancelFunc

	mu        sync.Mutex
	checkedAt time.Time
	lost      error
}

// err returns why the caller has lost its access, if it has.
func (a *accessWatch) err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lost == nil && time.Since(a.checkedAt) > accessCheckHolds {
		a.lost = a.check()
		a.checkedAt = time.Now()
	}
	if a.lost != nil {
		a.cancel()
	}
	return a.lost
}

// poll checks until the request or the access ends.
func (a *accessWatch) poll(ctx context.Context) {
	for ctx.Err() == nil && a.err() == nil {
		time.Sleep(accessCheckInterval)
	}
}

// serveWhile serves a request for as long as check passes. The caller's jobs go on in any case.
func (g *Gateway) serveWhile(w http.ResponseWriter, r *http.Request, check func() error, serve http.HandlerFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	watch := &accessWatch{check: check, cancel: cancel, checkedAt: time.Now()}
	// A timer, so that a quick call starts no goroutine.
	poller := time.AfterFunc(accessCheckInterval, func() { watch.poll(ctx) })
	defer poller.Stop()
	response := &watchedResponse{ResponseWriter: w, watch: watch}
	request := r.WithContext(ctx)
	request.Body = watchedBody{ReadCloser: r.Body, watch: watch}
	serve(response, request)

	watch.mu.Lock()
	lost := watch.lost
	watch.mu.Unlock()
	if lost == nil {
		return
	}
	if response.begun.Load() {
		panic(http.ErrAbortHandler) // so that the client cannot take a part for the whole
	}
	clear(w.Header())
	g.turnAway(w, r, lost)
}

// watchedBody keeps a call from being begun with a good token, and finished after that is revoked.
type watchedBody struct {
	io.ReadCloser
	watch *accessWatch
}

func (b watchedBody) Read(into []byte) (int, error) {
	size, err := b.ReadCloser.Read(into)
	if lost := b.watch.err(); lost != nil {
		return 0, lost
	}
	return size, err
}

type watchedResponse struct {
	http.ResponseWriter
	watch *accessWatch
	begun atomic.Bool
}

func (w *watchedResponse) begin() error {
	err := w.watch.err()
	if err == nil {
		w.begun.Store(true)
	}
	return err
}

func (w *watchedResponse) WriteHeader(status int) {
	if w.begin() == nil {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *watchedResponse) Write(data []byte) (int, error) {
	if err := w.begin(); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(data)
}

// FlushError is for http.ResponseController.
func (w *watchedResponse) FlushError() error {
	if err := w.begin(); err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush implements http.Flusher. A failure shows at the next write.
func (w *watchedResponse) Flush() { _ = w.FlushError() }

// Unwrap is for http.ResponseController.
func (w *watchedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }
