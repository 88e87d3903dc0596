package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// retentionInterval is long, since the pass that it paces reads every conversation.
const retentionInterval = 6 * time.Hour

// RunSweeper deals with all that is overdue, until ctx ends. Any number of processes may run it at once.
// Rescuing jobs has a loop of its own, since deleting can take long.
func (b *Broker) RunSweeper(ctx context.Context) {
	interval := b.options.Lease / 10
	contact := &contact{broker: b}
	rescuer := &rescuer{broker: b, isSettled: contact.isSettled}
	cleaner := newCleaner(b)
	var loops sync.WaitGroup
	loops.Go(func() { repeat(ctx, interval, contact.check) })
	loops.Go(func() { repeat(ctx, interval, rescuer.rescue) })
	loops.Go(func() { repeat(ctx, interval, cleaner.deleteExpired) })
	loops.Go(func() { repeat(ctx, retentionInterval, cleaner.deleteOldRecords) })
	loops.Wait()
}

// repeat makes a pass at once, and again after each pause. It logs a failure at most once a minute.
func repeat(ctx context.Context, pause time.Duration, pass func(context.Context) error) {
	var lastLogged time.Time
	for ctx.Err() == nil {
		err := pass(ctx)
		if isWorthLogging(ctx, err) && time.Since(lastLogged) > time.Minute {
			slog.WarnContext(ctx, "the sweep is incomplete", "error", err)
			lastLogged = time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
