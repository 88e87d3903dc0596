package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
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

// NoEvents in place of an event's number asks only for what a job is doing.
const NoEvents = -1

// Progress returns all of a job's events so far, from that number on.
func (b *Broker) Progress(ctx context.Context, j *job.Job, from int) (job.Progress, error) {
	all := job.Progress{Next: from, More: j.State.Leased()}
	if j.State.Final() && from != NoEvents {
		lines, err := j.Result.Events.Read(ctx, b.blobs)
		if err == nil {
			all.Events, err = job.DecodeEvents(lines)
		}
		all.Events, all.Next = all.Events[min(from, len(all.Events)):], max(from, len(all.Events))
		return all, err
	}
	for all.More {
		next, err := b.bus.Progress(ctx, j.Worker, bus.ProgressQuestion{JobID: j.ID, From: all.Next})
		if err != nil {
			return all, err
		}
		next.Events = append(all.Events, next.Events...)
		all = next
	}
	return all, nil
}

// Follow is Wait that shows visit the job's events as they come, from that number on, at most once
// each pace. It also calls visit with none, at first and then about every ten seconds.
func (b *Broker) Follow(ctx context.Context, id string, from int, pace time.Duration, visit func(*job.Job, job.Progress) error) (*job.Job, error) {
	ended, err := b.wait(ctx, id, false, pace, func(j *job.Job) error {
		progress, _ := b.Progress(ctx, j, from) // a worker that does not answer will lose the job
		from = progress.Next
		return visit(j, progress)
	})
	if err != nil {
		return nil, err
	}
	rest, err := b.Progress(ctx, ended, from)
	if err == nil && len(rest.Events) > 0 {
		err = visit(ended, rest)
	}
	return ended, err
}
