package auth

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A successful check is trusted for this long, so that a quick call or each chunk of a download needs no check of its own.
	accessCheckValidity = 25 * time.Millisecond
	// A request that neither reads nor writes is checked this often.
	accessCheckInterval = time.Second
)

// serveWhile serves a request for as long as check passes, and cancels it when check fails. The caller's jobs go on in any case.
// If check fails before the response has begun, serveWhile returns that error for the caller to send. Later, it breaks the connection.
func serveWhile(w http.ResponseWriter, r *http.Request, check func() error, serve http.HandlerFunc) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	watch := &accessWatch{check: check, cancel: cancel, checkedAt: time.Now()}
	watch.poll(ctx)
	defer watch.stopPolling()
	response := &watchedResponse{ResponseWriter: w, watch: watch}
	request := r.WithContext(ctx)
	request.Body = watchedBody{ReadCloser: r.Body, watch: watch}
	serve(response, request)

	lost := watch.lastResult()
	if lost == nil {
		return nil
	}
	if response.begun.Load() {
		panic(http.ErrAbortHandler) // the client must not take a part for the whole
	}
	clear(w.Header())
	return lost
}

// accessWatch notices that a request's caller has signed out, been revoked or lost a right.
// Its check reads the store and the callers file again, so a change made through any gateway counts.
type accessWatch struct {
	check  func() error
	cancel context.CancelFunc

	mu        sync.Mutex
	poller    *time.Timer
	checkedAt time.Time
	lost      error
}

// verify returns why the caller has lost access, or nil. Access that is lost stays lost.
func (a *accessWatch) verify() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lost == nil && time.Since(a.checkedAt) > accessCheckValidity {
		a.lost = a.check()
		a.checkedAt = time.Now()
	}
	if a.lost != nil {
		a.cancel()
	}
	return a.lost
}

// lastResult is verify without a new check.
func (a *accessWatch) lastResult() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lost
}

// poll checks at intervals until the request ends, which it also does when access is lost.
// It sets a timer each time, since a goroutine for each of thousands of waiting calls would take much memory.
func (a *accessWatch) poll(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.poller = time.AfterFunc(accessCheckInterval, func() {
		if ctx.Err() == nil && a.verify() == nil {
			a.poll(ctx)
		}
	})
}

// stopPolling lets go of the request now, and not only when the timer fires.
func (a *accessWatch) stopPolling() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.poller.Stop()
}

// watchedBody stops a client that begins a request with a valid token, and sends the rest after the token is revoked.
type watchedBody struct {
	io.ReadCloser
	watch *accessWatch
}

func (b watchedBody) Read(into []byte) (int, error) {
	size, err := b.ReadCloser.Read(into)
	if lost := b.watch.verify(); lost != nil {
		return 0, lost
	}
	return size, err
}

// watchedResponse sends nothing once the caller has lost access.
type watchedResponse struct {
	http.ResponseWriter
	watch *accessWatch
	begun atomic.Bool
}

func (w *watchedResponse) begin() error {
	err := w.watch.verify()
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
