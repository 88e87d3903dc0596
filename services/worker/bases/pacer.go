package bases

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
)

// headStart is about how long a job needs the cores, from its arrival until the model has its prompt.
const headStart = 500 * time.Millisecond

// traffic knows until when jobs are on their way to the model.
type traffic struct{ clearAt atomic.Pointer[time.Time] }

func (t *traffic) announce() { t.clearAt.Store(new(time.Now().Add(headStart))) }

// remaining is zero or less once the way is clear.
func (t *traffic) remaining() time.Duration {
	if clearAt := t.clearAt.Load(); clearAt != nil {
		return time.Until(*clearAt)
	}
	return 0
}

// pacer holds up the storing of one job's bases while there is traffic. A lower priority would not do, since the storing
// holds locks that other jobs wait for. It is safe for concurrent use.
type pacer struct {
	traffic *traffic
	// hurry ends all pauses, by closing urgent.
	hurry  func()
	urgent chan struct{}

	mu sync.Mutex
	// workUntil keeps a busy worker from starving the storing, which gets as much time after a pause as that took.
	workUntil time.Time
}

func newPacer(t *traffic) *pacer {
	urgent := make(chan struct{})
	return &pacer{traffic: t, urgent: urgent, hurry: sync.OnceFunc(func() { close(urgent) })}
}

// pause waits for the jobs that are on their way now.
func (p *pacer) pause(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	length := p.traffic.remaining()
	if length <= 0 || time.Now().Before(p.workUntil) {
		return
	}
	select {
	case <-time.After(length):
	case <-p.urgent:
	case <-ctx.Done():
	}
	p.workUntil = time.Now().Add(length)
}

// pacedStore pauses before each write, which also holds up the reading and compressing that lead to it.
type pacedStore struct {
	blob.Store
	pacer *pacer
}

func (s pacedStore) Create(ctx context.Context, owner string) blob.Writer {
	return pacedWriter{Writer: s.Store.Create(ctx, owner), pause: func() { s.pacer.pause(ctx) }}
}

type pacedWriter struct {
	blob.Writer
	pause func()
}

func (w pacedWriter) Write(content []byte) (int, error) {
	w.pause()
	return w.Writer.Write(content)
}
