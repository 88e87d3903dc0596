package gateway

import (
	"context"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// noEvents in place of an event's number asks only for what a job is doing.
const noEvents = -1

// progress returns all of a job's events so far, from that number on.
func (g *Gateway) progress(ctx context.Context, j *job.Job, from int) (job.Progress, error) {
	all := job.Progress{Next: from, More: j.State.Leased()}
	if j.State.Final() && from != noEvents {
		lines, err := j.Result.Events.Read(ctx, g.blobs)
		if err == nil {
			all.Events, err = job.DecodeEvents(lines)
		}
		all.Events, all.Next = all.Events[min(from, len(all.Events)):], max(from, len(all.Events))
		return all, err
	}
	for all.More {
		next, err := g.bus.Progress(ctx, j.Worker, bus.ProgressQuestion{JobID: j.ID, From: all.Next})
		if err != nil {
			return all, err
		}
		next.Events = append(all.Events, next.Events...)
		all = next
	}
	return all, nil
}

// follow is Wait that shows visit the job's events as they come, from that number on, at most once
// each pace. It also calls visit with none, at first and then about every ten seconds.
func (g *Gateway) follow(ctx context.Context, id string, from int, pace time.Duration, visit func(*job.Job, job.Progress) error) (*job.Job, error) {
	ended, err := g.broker.Watch(ctx, id, pace, func(j *job.Job) error {
		progress, _ := g.progress(ctx, j, from) // a worker that does not answer will lose the job
		from = progress.Next
		return visit(j, progress)
	})
	if err != nil {
		return nil, err
	}
	rest, err := g.progress(ctx, ended, from)
	if err == nil && len(rest.Events) > 0 {
		err = visit(ended, rest)
	}
	return ended, err
}
