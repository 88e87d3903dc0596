// Package parallel spreads work on a file tree over the machine's cores.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// maxHelpers keeps one tree from taking all of a large machine.
const maxHelpers = 8

// Pool limits the goroutines that help its callers. A nil Pool has none.
type Pool chan struct{}

// NewPool returns a pool with a helper for each core.
func NewPool() Pool { return make(Pool, min(runtime.GOMAXPROCS(0), maxHelpers)) }

// Each calls do for each item, until a call fails or ctx ends, and returns once all calls have. The caller works too, and never
// waits for a helper to be free, so do may itself call Each. A panic in a helper is raised again in the caller.
func Each[T any](ctx context.Context, pool Pool, items []T, do func(T) error) error {
	l := &loop[T]{pool: pool, items: items, do: do}
	l.work(ctx)
	l.helpers.Wait()
	if l.panicked != nil {
		panic(l.panicked)
	}
	return l.err
}

// loop is one call of Each.
type loop[T any] struct {
	pool  Pool
	items []T
	do    func(T) error

	// taken counts the items that were begun. A failure takes all the rest.
	taken   atomic.Int64
	helpers sync.WaitGroup

	mu       sync.Mutex
	err      error
	panicked any
}

func (l *loop[T]) work(ctx context.Context) {
	defer func() {
		if value := recover(); value != nil {
			l.stop(nil, value)
		}
	}()
	for {
		taken := int(l.taken.Add(1))
		if taken > len(l.items) {
			return
		}
		if ctx.Err() != nil {
			l.stop(context.Cause(ctx), nil)
			return
		}
		if taken < len(l.items) {
			l.askForHelp(ctx)
		}
		if err := l.do(l.items[taken-1]); err != nil {
			l.stop(err, nil)
		}
	}
}

func (l *loop[T]) askForHelp(ctx context.Context) {
	select {
	case l.pool <- struct{}{}:
		l.helpers.Go(func() {
			l.work(ctx)
			<-l.pool
		})
	default:
	}
}

func (l *loop[T]) stop(err error, panicked any) {
	l.taken.Store(int64(len(l.items)))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
	}
	if l.panicked == nil {
		l.panicked = panicked
	}
}
