package steps

import (
	"context"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// tick is how often a clock is read.
	tick = 250 * time.Millisecond
	// longestTick is the most that one tick counts for. A longer one means that the process was frozen or the machine asleep.
	longestTick = 2 * time.Second
)

var errPausedTooLong = job.Errorf(job.WorkerLost,
	"the turn was paused or between workers for too long (SHIM_PAUSE_S); what it had done is saved, so you can ask it to go on")

// ClockConfig is what a Clock is made from.
type ClockConfig struct {
	// Timeout is the job's, of which its earlier processes have used Elapsed.
	Timeout time.Duration
	Elapsed time.Duration
	// Deadline ends the turn however much of its time is left.
	Deadline time.Time
	// IsCutOff reports whether the worker is out of touch with the store. The clock stands still for as long.
	IsCutOff func() bool
	// Stop ends the turn.
	Stop func(cause error)
}

// Clock counts the time in which a turn can work, and stops the turn when that is used up. It is safe for concurrent use.
type Clock struct {
	config ClockConfig

	mu      sync.Mutex
	elapsed time.Duration
	readAt  time.Time
	pauses  int
	// deadline is the config's, put off by each wait.
	deadline time.Time
}

// StartClock returns a clock that runs until ctx ends.
func StartClock(ctx context.Context, config ClockConfig) *Clock {
	c := &Clock{config: config, elapsed: config.Elapsed, readAt: time.Now(), deadline: config.Deadline}
	go c.run(ctx)
	return c
}

func (c *Clock) run(ctx context.Context) {
	for {
		left := c.Left()
		switch {
		case left <= 0:
			c.config.Stop(&job.Error{Code: job.Timeout})
			return
		case c.isPastDeadline():
			c.config.Stop(errPausedTooLong)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(left, time.Millisecond), tick)):
		}
	}
}

// Elapsed returns how much of the timeout is used up.
func (c *Clock) Elapsed() time.Duration { return c.advance(0) }

// Left returns the rest of the timeout.
func (c *Clock) Left() time.Duration { return c.config.Timeout - c.Elapsed() }

// pause makes the clock stand still until resume is called. Pauses may overlap.
func (c *Clock) pause() (resume func()) {
	c.advance(+1)
	return func() { c.advance(-1) }
}

// Wait is pause for a wait of at most that long, which puts the deadline off too.
func (c *Clock) Wait(longest time.Duration) (resume func()) {
	began := time.Now().Round(0)
	c.putOff(longest)
	unpause := c.pause()
	return func() {
		unpause()
		c.putOff(min(time.Since(began)-longest, 0))
	}
}

func (c *Clock) putOff(by time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = c.deadline.Add(by)
}

func (c *Clock) isPastDeadline() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Round(0).After(c.deadline)
}

// advance counts the time since the clock was last read, and then changes the number of pauses.
func (c *Clock) advance(pauses int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.pauses == 0 && !c.config.IsCutOff() {
		c.elapsed += min(now.Sub(c.readAt), longestTick)
	}
	c.readAt = now
	c.pauses += pauses
	return c.elapsed
}
