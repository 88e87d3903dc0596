package service

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	// eventPageBytes is about how much JSON a page of events has, from a worker or from the store.
	eventPageBytes = 128 << 10
	// eventBytes is what a decoded event takes besides its text.
	eventBytes = 512
)

// Following says how to follow a job.
type Following struct {
	// From is the number of the first event that is wanted, or api.NoEvents.
	From int
	// Interval is the least time between two looks at the job.
	Interval time.Duration
	// OnUpdate gets the job with its new events, a page at a time. It is also called with none: at first, and then about every ten seconds.
	// It must have sent the events when it returns. An error from it ends the following.
	OnUpdate func(*job.Job, job.Progress) error
}

// eventReader gets a job's events: from its worker's memory while it runs, and from its record once it has ended.
type eventReader struct {
	broker *broker.Broker
	bus    *bus.Bus
	blobs  blob.Store
}

// ask returns what an unfinished job is doing, with a page of its events from that number on. From may be api.NoEvents.
func (r *eventReader) ask(ctx context.Context, j *job.Job, from int) (job.Progress, error) {
	if !j.State.Leased() {
		return job.Progress{Next: from}, nil
	}
	progress, err := r.bus.Progress(ctx, j.Worker, bus.ProgressRequest{JobID: j.ID, From: from})
	if err != nil {
		return job.Progress{Next: from}, err
	}
	return progress, nil
}

// follow reports the job's events as they come, and returns the job once it has ended.
func (r *eventReader) follow(ctx context.Context, jobID string, following Following) (*job.Job, error) {
	ended, err := r.broker.Watch(ctx, jobID, following.Interval, func(j *job.Job) error {
		for {
			progress, memory := r.askWithMemory(ctx, j, following.From)
			following.From = progress.Next
			err := following.OnUpdate(j, progress)
			memory.Release()
			if err != nil || !progress.More {
				return err
			}
		}
	})
	if err != nil || following.From == api.NoEvents {
		return ended, err
	}
	return ended, r.replay(ctx, ended, following)
}

// askWithMemory is ask that reserves for the page. After a failure it returns no events, since the next look tries again,
// and a worker that does not answer loses its lease, which ends the job.
func (r *eventReader) askWithMemory(ctx context.Context, j *job.Job, from int) (job.Progress, *budget.Reservation) {
	var expected int64
	if from != api.NoEvents && j.State.Leased() {
		expected = 2 * eventPageBytes
	}
	var progress job.Progress
	memory, err := budget.Run(ctx, func(memory *budget.Reservation) (err error) {
		if err := memory.Grow(expected); err != nil {
			return err
		}
		if progress, err = r.ask(ctx, j, from); err != nil {
			return err
		}
		memory.Shrink(expected)
		return memory.Grow(bytesOfEvents(progress.Events))
	})
	if err != nil {
		return job.Progress{Next: from}, memory
	}
	return progress, memory
}

func bytesOfEvents(events []job.Event) int64 {
	var size int64
	for _, event := range events {
		size += eventBytes + replyBytes(event.Text)
	}
	return size
}

// replay reports the stored events of a job that has ended, as far as they have not been reported.
func (r *eventReader) replay(ctx context.Context, ended *job.Job, following Following) error {
	size := ended.Result.Events.Size()
	memory, err := budget.Reserve(ctx, readerBytes(size)+2*replyCopies*min(size, eventPageBytes))
	if err != nil {
		return err
	}
	defer memory.Release()
	lines := bufio.NewReader(openText(ctx, r.blobs, ended.Result.Events))
	for next := 0; ; {
		page, err := nextLines(lines)
		if err != nil || page == "" {
			return err
		}
		events, err := job.DecodeEvents(page)
		if err != nil {
			return err
		}
		reported := min(max(following.From-next, 0), len(events))
		next += len(events)
		if reported == len(events) {
			continue
		}
		if err := following.OnUpdate(ended, job.Progress{Events: events[reported:], Next: next}); err != nil {
			return err
		}
	}
}

// nextLines returns whole lines of about eventPageBytes together, or "" at the end.
func nextLines(lines *bufio.Reader) (string, error) {
	var page strings.Builder
	for page.Len() < eventPageBytes {
		line, err := lines.ReadString('\n')
		page.WriteString(line)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
	}
	return page.String(), nil
}
