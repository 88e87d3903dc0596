package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// rereadInterval is how often a waiter reads its job, in case the announcement of its end was lost.
const rereadInterval = 10 * time.Second

// justSeenDelay puts off the read of a job that was unfinished a moment ago. That read only finds an end that came
// in the instant before the subscription, which is rare, and a short job is announced before the read is due.
const justSeenDelay = 100 * time.Millisecond

// Wait blocks until the job ends or waits for an answer, and returns it. It outlasts any outage of the store or the bus,
// and fails only with ErrNotFound or because ctx ended.
func (b *Broker) Wait(ctx context.Context, id string) (*job.Job, error) {
	return b.WaitUntil(ctx, id, (*job.Job).NeedsCaller)
}

// WaitUntil is Wait that returns an unfinished job only if isEnough accepts it. It asks after each change of the job's inbox.
func (b *Broker) WaitUntil(ctx context.Context, id string, isEnough func(*job.Job) bool) (*job.Job, error) {
	return waiter{broker: b, jobID: id, isEnough: isEnough}.wait(ctx)
}

// Await is Wait for a call that has just seen the job unfinished, and will hand the outcome to the job's caller.
// The job then ends as delivered.
func (b *Broker) Await(ctx context.Context, id string) (*job.Job, error) {
	return waiter{broker: b, jobID: id, isEnough: (*job.Job).NeedsCaller, delivers: true, firstReadAfter: justSeenDelay}.wait(ctx)
}

// Watch waits for the job's end, and calls onUpdate with the unfinished job: at once, after each change of its inbox,
// after new events but at most once per interval, and about every ten seconds. An error from onUpdate ends the wait.
func (b *Broker) Watch(ctx context.Context, id string, interval time.Duration, onUpdate func(*job.Job) error) (*job.Job, error) {
	return waiter{broker: b, jobID: id, onUpdate: onUpdate, interval: interval}.wait(ctx)
}

type waiter struct {
	broker *Broker
	jobID  string
	// isEnough is nil to wait for the end.
	isEnough       func(*job.Job) bool
	delivers       bool
	onUpdate       func(*job.Job) error
	interval       time.Duration
	firstReadAfter time.Duration
}

// wait subscribes before it reads, so that it cannot miss the job's end.
func (w waiter) wait(ctx context.Context) (*job.Job, error) {
	watch, err := w.broker.bus.Watch(w.jobID, w.delivers)
	if err != nil {
		return nil, err
	}
	defer watch.Stop()
	if w.firstReadAfter > 0 {
		select {
		case ended := <-watch.Ended:
			return ended, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-watch.Inbox:
		case <-time.After(w.firstReadAfter):
		}
	}
	watch.Confirm()
	for {
		reconnected := w.broker.bus.Reconnected()
		j, err := w.broker.Job(ctx, w.jobID)
		switch {
		case errors.Is(err, ErrNotFound) && len(watch.Ended) > 0:
			return <-watch.Ended, nil // a reset has deleted it since it ended
		case errors.Is(err, ErrNotFound):
			return nil, err
		case err == nil && (j.State.Final() || w.isEnough != nil && w.isEnough(j)):
			return j, nil
		}
		var intervalOver <-chan time.Time
		if err == nil && w.onUpdate != nil {
			if err := w.onUpdate(j); err != nil {
				return nil, err
			}
			intervalOver = time.After(w.interval)
		}
		if ended, err := sleep(ctx, watch, reconnected, intervalOver); ended != nil || err != nil {
			return ended, err
		}
	}
}

// sleep returns the job if its end is announced, or nil when it is time to read the job again.
// New events count only once intervalOver has fired.
func sleep(ctx context.Context, watch *bus.Watch, reconnected <-chan struct{}, intervalOver <-chan time.Time) (*job.Job, error) {
	reread := time.After(rereadInterval)
	var updated <-chan struct{}
	for {
		select {
		case ended := <-watch.Ended:
			return ended, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-intervalOver:
			updated = watch.Updated
		case <-updated:
			return nil, nil
		case <-watch.Inbox:
			return nil, nil
		case <-reconnected:
			return nil, nil
		case <-reread:
			return nil, nil
		}
	}
}
