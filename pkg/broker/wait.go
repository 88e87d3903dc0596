package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// How often a waiter reads its job, in case the announcement of its end was lost.
const rereadInterval = 10 * time.Second

// Wait returns the job once it has ended. It outlasts any absence of the store or the bus,
// and fails only with ErrNotFound or because ctx ended.
func (b *Broker) Wait(ctx context.Context, id string) (*job.Job, error) {
	return b.wait(ctx, id, false, 0, nil)
}

// Await is Wait for one who will hand the outcome to the job's caller.
func (b *Broker) Await(ctx context.Context, id string) (*job.Job, error) {
	return b.wait(ctx, id, true, 0, nil)
}

// wait shows look, if set, the unfinished job at first and whenever it stirs, at most once each pace.
func (b *Broker) wait(ctx context.Context, id string, delivers bool, pace time.Duration, look func(*job.Job) error) (*job.Job, error) {
	watch, err := b.bus.Watch(id, delivers)
	if err != nil {
		return nil, err
	}
	defer watch.Stop()
	for {
		reconnected := b.bus.Reconnected()
		j, err := b.Job(ctx, id)
		if errors.Is(err, ErrNotFound) && len(watch.Ended) > 0 {
			return <-watch.Ended, nil // a reset has deleted it since
		}
		if errors.Is(err, ErrNotFound) || err == nil && j.State.Final() {
			return j, err
		}
		var stirred <-chan struct{}
		var paced <-chan time.Time
		if err == nil && look != nil {
			if err := look(j); err != nil {
				return nil, err
			}
			paced = time.After(pace)
		}
		for reread := time.After(rereadInterval); reread != nil; {
			select {
			case ended := <-watch.Ended:
				return ended, nil
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-paced:
				stirred = watch.Updated
			case <-stirred:
				reread = nil
			case <-reconnected:
				reread = nil
			case <-reread:
				reread = nil
			}
		}
	}
}

// Watch is Wait that calls onUpdate with the unfinished job: at once, whenever it has new events but at most once per interval,
// and about every ten seconds. An error from onUpdate ends the wait.
func (b *Broker) Watch(ctx context.Context, id string, interval time.Duration, onUpdate func(*job.Job) error) (*job.Job, error) {
	return b.wait(ctx, id, false, interval, onUpdate)
}
