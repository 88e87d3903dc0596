package pool

import (
	"context"
	"sync"
	"time"
)

const (
	// quietTime lets a CLI that has just got its prompt reach the model, and a client that has its answer send the next.
	quietTime = 150 * time.Millisecond
	// maxQuietWait keeps a worker that is never quiet from running out of spares.
	maxQuietWait = 3 * time.Second
)

// Lull tells work in the background when it would delay no job. A job is urgent from its claim to its prompt, and from
// the agent's answer to its commit. The zero value is ready to use, and is safe for concurrent use.
type Lull struct {
	mu         sync.Mutex
	urgent     int
	lastChange time.Time
}

// Begin counts a job as urgent, until End is called.
func (l *Lull) Begin() { l.add(1) }

// End undoes Begin.
func (l *Lull) End() { l.add(-1) }

// Suspend is called when an urgent job begins to wait for its agent, and resume when it has the answer.
func (l *Lull) Suspend() (resume func()) {
	l.End()
	return l.Begin
}

func (l *Lull) add(jobs int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.urgent += jobs
	l.lastChange = time.Now()
}

func (l *Lull) isQuiet() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.urgent == 0 && time.Since(l.lastChange) >= quietTime
}

// Wait returns when no job has been urgent for a moment, when hurry closes, or when ctx ends.
func (l *Lull) Wait(ctx context.Context, hurry <-chan struct{}) {
	deadline := time.Now().Add(maxQuietWait)
	for !l.isQuiet() && time.Now().Before(deadline) {
		select {
		case <-time.After(quietTime / 3):
		case <-hurry:
			return
		case <-ctx.Done():
			return
		}
	}
}
