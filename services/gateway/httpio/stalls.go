package httpio

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	// maxStall is how long any client may send or take nothing.
	maxStall = time.Minute
	// While other calls wait for its memory, a client may fall no further than patience behind leastRate, in bytes a second.
	patience  = 5 * time.Second
	leastRate = 64 << 10

	stallCheckInterval = 250 * time.Millisecond
	// A long reply is written in pieces of this size, which shows how fast the client takes it.
	writeBytes = 32 << 10
)

// stallWatch cuts off a client that is too slow in one direction. A deadline alone could not do that,
// because whether a slow client does harm changes while a read or a write is blocked.
type stallWatch struct {
	call        *budget.Call
	setDeadline func(time.Time) error

	mu    sync.Mutex
	timer *time.Timer
	// behind is how far the client was behind leastRate at since, which is when a transfer last began or ended.
	behind     time.Duration
	since      time.Time
	isBlocked  bool
	hasStalled bool
}

func newStallWatch(call *budget.Call, setDeadline func(time.Time) error) *stallWatch {
	return &stallWatch{call: call, setDeadline: setDeadline, since: time.Now()}
}

// begin and end enclose each read or write.
func (s *stallWatch) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.behind = max(s.behind-now.Sub(s.since), 0) // the client had time to catch up
	s.since = now
	s.isBlocked = true
	if s.timer == nil {
		s.timer = time.AfterFunc(stallCheckInterval, s.check)
	} else {
		s.timer.Reset(stallCheckInterval)
	}
}

func (s *stallWatch) end(transferred int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer.Stop()
	s.isBlocked = false
	now := time.Now()
	earned := time.Duration(transferred) * time.Second / leastRate
	s.behind = max(s.behind+now.Sub(s.since)-earned, 0)
	s.since = now
	s.cutOffIfTooSlow()
}

func (s *stallWatch) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isBlocked {
		s.cutOffIfTooSlow()
		s.timer.Reset(stallCheckInterval)
	}
}

func (s *stallWatch) cutOffIfTooSlow() {
	stalled := time.Since(s.since)
	if stalled > maxStall || (s.behind+stalled > patience && s.call.IsInTheWay()) {
		s.hasStalled = true
		_ = s.setDeadline(time.Now()) // it fails only if the connection has gone anyway
	}
}

// handOver leaves a plain deadline for what net/http still transfers after the handler has returned.
func (s *stallWatch) handOver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasStalled {
		_ = s.setDeadline(time.Now().Add(maxStall))
	}
}

type watchedReader struct {
	reader io.Reader
	watch  *stallWatch
}

func (r watchedReader) Read(into []byte) (int, error) {
	r.watch.begin()
	size, err := r.reader.Read(into)
	r.watch.end(size)
	return size, err
}

type watchedResponse struct {
	http.ResponseWriter
	watch *stallWatch
}

func newWatchedResponse(w http.ResponseWriter, call *budget.Call) *watchedResponse {
	return &watchedResponse{ResponseWriter: w, watch: newStallWatch(call, http.NewResponseController(w).SetWriteDeadline)}
}

func (w *watchedResponse) Write(data []byte) (int, error) {
	written := 0
	for piece := range slices.Chunk(data, writeBytes) {
		w.watch.begin()
		size, err := w.ResponseWriter.Write(piece)
		w.watch.end(size)
		written += size
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is for http.ResponseController.
func (w *watchedResponse) FlushError() error {
	w.watch.begin()
	defer w.watch.end(0)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush implements http.Flusher. A failure shows at the next write.
func (w *watchedResponse) Flush() { _ = w.FlushError() }
