package service

import (
	"context"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// Following says how to follow a job.
type Following struct {
	// From is the number of the first event that is wanted, or api.NoEvents.
	From int
	// Interval is the least time between two updates.
	Interval time.Duration
	// OnUpdate gets the job with its new events. It is also called with none: at first, and then about every ten seconds.
	// An error from it ends the following.
	OnUpdate func(*job.Job, job.Progress) error
}

// eventReader gets a job's events: from its worker's memory while it runs, and from its record once it has ended.
type eventReader struct {
	broker *broker.Broker
	bus    *bus.Bus
	blobs  blob.Store
}

// read returns the job's events so far, from that number on, and what the job is doing. From may be api.NoEvents.
// With an error, it returns what it had read by then.
func (r *eventReader) read(ctx context.Context, j *job.Job, from int) (job.Progress, error) {
	if j.State.Final() && from != api.NoEvents {
		return r.readStored(ctx, j, from)
	}
	all := job.Progress{Next: from, More: j.State.Leased()}
	for all.More {
		next, err := r.bus.Progress(ctx, j.Worker, bus.ProgressRequest{JobID: j.ID, From: all.Next})
		if err != nil {
			return all, err
		}
		next.Events = append(all.Events, next.Events...)
		all = next
	}
	return all, nil
}

func (r *eventReader) readStored(ctx context.Context, j *job.Job, from int) (job.Progress, error) {
	lines, err := j.Result.Events.Read(ctx, r.blobs)
	if err != nil {
		return job.Progress{Next: from}, err
	}
	events, err := job.DecodeEvents(lines)
	return job.Progress{Events: events[min(from, len(events)):], Next: max(from, len(events))}, err
}

// follow reports the job's events as they come, and returns the job once it has ended.
func (r *eventReader) follow(ctx context.Context, jobID string, following Following) (*job.Job, error) {
	from := following.From
	ended, err := r.broker.Watch(ctx, jobID, following.Interval, func(j *job.Job) error {
		progress, _ := r.read(ctx, j, from) // a worker that does not answer loses its lease, which ends the job
		from = progress.Next
		return following.OnUpdate(j, progress)
	})
	if err != nil {
		return nil, err
	}
	rest, err := r.read(ctx, ended, from)
	if err == nil && len(rest.Events) > 0 {
		err = following.OnUpdate(ended, rest)
	}
	return ended, err
}
