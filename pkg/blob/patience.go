package blob

import (
	"context"
	"errors"
	"sync"
	"time"
)

// retryInterval lies between two requests, each of which has itself been tried for some seconds.
const retryInterval = 500 * time.Millisecond

// Patience makes one job's reads and writes wait out an outage of the store, in place of failing. It travels in a context, since
// the job shares its store with those who must answer at once. It is safe for concurrent use.
type Patience struct {
	limit time.Duration
	over  <-chan struct{}

	mu sync.Mutex
	// outageBegan is zero while the store answers. All requests share it, so that their waits do not add up.
	outageBegan time.Time
	waiters     int
}

type patienceKey struct{}

// NewPatience returns a patience that lasts for up to limit in each outage, and ends for good when over is closed.
func NewPatience(limit time.Duration, over <-chan struct{}) *Patience {
	return &Patience{limit: limit, over: over}
}

// In returns a context whose reads and writes have this patience.
func (p *Patience) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, patienceKey{}, p)
}

// IsWaiting reports whether a read or a write in that context is waiting for the store to come back.
func IsWaiting(ctx context.Context) bool {
	p, ok := ctx.Value(patienceKey{}).(*Patience)
	if !ok {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiters > 0
}

// Patiently is how a store makes a request. It repeats one that fails with ErrNoAnswer, while ctx has the patience for it.
func Patiently(ctx context.Context, request func() error) error {
	err := request()
	p, ok := ctx.Value(patienceKey{}).(*Patience)
	if !ok || ctx.Err() != nil || !p.shouldRepeat(err) {
		return err
	}
	p.addWaiters(+1)
	defer p.addWaiters(-1)
	for {
		select {
		case <-ctx.Done():
			return err
		case <-p.over:
			return err
		case <-time.After(retryInterval):
		}
		if err = request(); !p.shouldRepeat(err) {
			return err
		}
	}
}

// shouldRepeat also notes what the request's outcome says of the store.
func (p *Patience) shouldRepeat(err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !errors.Is(err, ErrNoAnswer) {
		p.outageBegan = time.Time{}
		return false
	}
	if p.outageBegan.IsZero() {
		p.outageBegan = time.Now()
	}
	return time.Since(p.outageBegan) < p.limit
}

func (p *Patience) addWaiters(count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters += count
}
