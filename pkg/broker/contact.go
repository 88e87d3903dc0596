package broker

import (
	"context"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
)

// contact knows for how long this process has been awake and in touch with the store. Whatever kept it away may have kept the
// workers from renewing their leases, so they get some time for that before any is taken. It is safe for concurrent use.
type contact struct {
	broker *Broker

	mu sync.Mutex
	// since is when the last outage or sleep ended, and last is when the store last answered.
	// Both are by the wall clock, since the monotonic one may stand still in a sleep.
	since time.Time
	last  time.Time
}

func (c *contact) grace() time.Duration { return c.broker.options.Lease / 2 }

// check asks the store once. Its failure is not worth a line in the log, which the cleaner writes.
func (c *contact) check(ctx context.Context) error {
	_, err := c.broker.store.Get(ctx, backend.IDKey)
	c.note(time.Now(), err == nil)
	return nil
}

func (c *contact) note(now time.Time, answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = now.Round(0)
	clockWentBack := now.Before(c.since)
	if !answered || now.Sub(c.last) > c.grace() || clockWentBack {
		c.since = now
	}
	c.last = now
}

// isSettled reports whether this process has been in touch for all of the grace before now.
func (c *contact) isSettled(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last.Sub(c.since) >= c.grace() && now.Sub(c.last) <= c.grace()
}
