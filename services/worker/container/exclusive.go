package container

import (
	"context"
	"sync"
)

// exclusive gives the sandbox to one conversation's directory at a time. Jobs go before work in the background.
type exclusive struct {
	mu     sync.Mutex
	holder *holder
	// waiting counts the jobs that wait for the holder.
	waiting int
}

type holder struct {
	dir string
	// yield asks work in the background to end. It is nil for a job.
	yield    func()
	released chan struct{}
}

// TryClaim takes the sandbox for work in the background, unless somebody has it or a job wants it. A job that comes calls yield.
func (e *exclusive) TryClaim(dir string, yield func()) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.holder != nil || e.waiting > 0 {
		return false
	}
	e.holder = &holder{dir: dir, yield: yield, released: make(chan struct{})}
	return true
}

// claim returns when the directory has the sandbox, which it may have had already.
func (e *exclusive) claim(ctx context.Context, dir string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting++
	defer func() { e.waiting-- }()
	for e.holder != nil && e.holder.dir != dir {
		other := e.holder
		e.mu.Unlock()
		err := other.waitOut(ctx)
		e.mu.Lock()
		if err != nil {
			return err
		}
	}
	if e.holder == nil {
		e.holder = &holder{dir: dir, released: make(chan struct{})}
	}
	return nil
}

func (h *holder) waitOut(ctx context.Context) error {
	if h.yield != nil {
		h.yield()
	}
	select {
	case <-h.released:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Release lets others have the sandbox, if this directory has it. Its files and its CLI stay until somebody else comes.
func (e *exclusive) Release(dir string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.holder != nil && e.holder.dir == dir {
		close(e.holder.released)
		e.holder = nil
	}
}

func (e *exclusive) isHeldBy(dir string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.holder != nil && e.holder.dir == dir
}
