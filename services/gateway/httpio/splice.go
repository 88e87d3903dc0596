package httpio

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
)

// Splicing lets a handler put long values in a JSON reply without encoding them in memory.
//
// The libraries for MCP and A2A encode a whole message before they write it, in several layers that each make a copy.
// So the handler gives them a short random placeholder, and the value is streamed in its place when the message is written.
func Splicing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		response := &splicer{ResponseWriter: w}
		next.ServeHTTP(response, r.WithContext(context.WithValue(r.Context(), splicerKey{}, response)))
		if err := response.failure(); err != nil {
			slog.InfoContext(r.Context(), "a long reply broke off", "error", err)
			panic(http.ErrAbortHandler) // the client must not take a part for the whole
		}
	})
}

type splicerKey struct{}

// splicer relies on each placeholder arriving within one write, as it does when a message is encoded first.
type splicer struct {
	http.ResponseWriter

	mu      sync.Mutex
	pending []*splice
	err     error
}

type splice struct {
	placeholder []byte
	write       func(io.Writer) error
	// done is closed once write has returned.
	done chan struct{}
}

// newPlaceholder returns a text that needs no escapes in JSON, and that is also valid base64.
func newPlaceholder() string { return "spliced" + rand.Text()[:25] }

func addSplice(ctx context.Context, placeholder string, write func(io.Writer) error) {
	s := ctx.Value(splicerKey{}).(*splicer)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, &splice{placeholder: []byte(placeholder), write: write, done: make(chan struct{})})
}

func (s *splicer) Write(message []byte) (int, error) {
	rest := message
	for {
		if err := s.failure(); err != nil {
			return 0, err
		}
		next, at := s.firstIn(rest)
		if next == nil {
			_, err := s.ResponseWriter.Write(rest)
			return len(message), err
		}
		_, err := s.ResponseWriter.Write(rest[:at])
		if err == nil {
			err = next.write(s.ResponseWriter)
		}
		s.finish(next, err)
		rest = rest[at+len(next.placeholder):]
	}
}

// firstIn returns the splice whose placeholder comes first, or nil.
func (s *splicer) firstIn(message []byte) (first *splice, at int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, candidate := range s.pending {
		if i := bytes.Index(message, candidate.placeholder); i >= 0 && (first == nil || i < at) {
			first = candidate
			at = i
		}
	}
	return first, at
}

func (s *splicer) finish(written *splice, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = slices.DeleteFunc(s.pending, func(other *splice) bool { return other == written })
	s.err = err
	close(written.done)
}

func (s *splicer) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// FlushError is for http.ResponseController.
func (s *splicer) FlushError() error { return http.NewResponseController(s.ResponseWriter).Flush() }

// Flush implements http.Flusher. A failure shows at the next write.
func (s *splicer) Flush() { _ = s.FlushError() }

// DropSplices forgets the values that have not been written, for a handler that begins its reply again.
func DropSplices(ctx context.Context) {
	if s, ok := ctx.Value(splicerKey{}).(*splicer); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending = nil
	}
}

// AwaitSplice returns once the value for a placeholder has been written, or ctx has ended. For any other text, it returns at once.
func AwaitSplice(ctx context.Context, text string) {
	s, ok := ctx.Value(splicerKey{}).(*splicer)
	if !ok {
		return
	}
	var done <-chan struct{}
	s.mu.Lock()
	for _, pending := range s.pending {
		if string(pending.placeholder) == text {
			done = pending.done
		}
	}
	s.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
