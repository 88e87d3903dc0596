package bases

import (
	"context"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Lull says when work in the background would delay no job. *pool.Lull documents the method.
type Lull interface {
	Wait(ctx context.Context, hurry <-chan struct{})
}

// pacer holds up the storing while jobs are on their way to the model. A lower priority would not do, since the storing
// holds locks that such jobs wait for. It is safe for concurrent use.
type pacer struct {
	lull Lull

	mu sync.Mutex
	// waiting counts the turns that wait for a base. urgent is closed while there are any.
	waiting int
	urgent  chan struct{}
	// workUntil keeps a busy worker from starving the storing, which gets as much time after a pause as that took.
	workUntil time.Time
}

func newPacer(lull Lull) *pacer { return &pacer{lull: lull, urgent: make(chan struct{})} }

// hurry ends all pauses until done is called. That goes for every job's storing, since one may wait for another's.
func (p *pacer) hurry() (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting++
	if p.waiting == 1 {
		close(p.urgent)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting--
		if p.waiting == 0 {
			p.urgent = make(chan struct{})
		}
	}
}

// pause waits for a lull.
func (p *pacer) pause(ctx context.Context) {
	start := time.Now()
	p.mu.Lock()
	urgent := p.urgent
	mayWork := start.Before(p.workUntil)
	p.mu.Unlock()
	if mayWork {
		return
	}
	p.lull.Wait(ctx, urgent)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workUntil = time.Now().Add(time.Since(start))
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
