package service

import (
	"context"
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
	// Crashes is how many crashes the job had had when the events before From were reported.
	Crashes int
	// Interval is the least time between two looks at the job.
	Interval time.Duration
	// OnUpdate gets the job with its new events, a page at a time. It is also called with none: at first, and then about every ten seconds.
	// It must have sent the events when it returns. An error from it ends the following.
	OnUpdate func(*job.Job, job.Progress) error
}

// rewindAfterCrash goes back to the first event that a new crash has lost, since the events after it take the same numbers.
func (f *Following) rewindAfterCrash(j *job.Job) {
	if j.Resumption.Crashes > f.Crashes {
		f.From = min(f.From, j.Resumption.KeptEvents)
		f.Crashes = j.Resumption.Crashes
	}
}

// eventReader gets a job's events: from its worker's memory while it runs, and from its record when it has no worker.
type eventReader struct {
	broker *broker.Broker
	bus    *bus.Bus
	blobs  blob.Store
}

// isLive reports whether a job has a worker that knows all of its events. One that is about to resume a turn may not have them yet.
func isLive(j *job.Job) bool { return j.State.Leased() && !j.IsInterrupted() }

// ask returns what a job's worker is doing, with a page of its events from that number on. From may be api.NoEvents.
func (r *eventReader) ask(ctx context.Context, j *job.Job, from int) (job.Progress, error) {
	if !isLive(j) {
		return job.Progress{Next: from}, nil
	}
	progress, err := r.bus.Progress(ctx, j.Worker, bus.ProgressRequest{JobID: j.ID, From: from})
	if err != nil {
		return job.Progress{Next: from}, err
	}
	return progress, nil
}

// soFar gives visit the events of an unfinished job, a page at a time, until it returns false.
// The caller reserves the memory for a page, and for reading the events of the job's step.
func (r *eventReader) soFar(ctx context.Context, j *job.Job, visit func([]job.Event) bool) error {
	progress := job.Progress{More: true}
	for progress.More {
		var err error
		progress, err = r.ask(ctx, j, progress.Next)
		if err != nil && j.Step == nil {
			return err
		}
		if !visit(progress.Events) {
			return nil
		}
	}
	if progress.Next >= j.Step.EventCount() {
		return nil
	}
	for page, err := range storedPages(ctx, r.blobs, j.Step.EventTexts(), progress.Next) {
		if err != nil || !visit(page.Events) {
			return err
		}
	}
	return nil
}

// follow reports the job's events as they come, and returns the job once it has ended.
func (r *eventReader) follow(ctx context.Context, jobID string, following Following) (*job.Job, error) {
	ended, err := r.broker.Watch(ctx, jobID, following.Interval, func(j *job.Job) error { return r.report(ctx, j, &following) })
	if err != nil || following.From == api.NoEvents {
		return ended, err
	}
	following.rewindAfterCrash(ended)
	return ended, r.replay(ctx, ended, ended.Result.EventTexts(), &following)
}

// report makes one look at an unfinished job, and moves following past the events that it has reported.
func (r *eventReader) report(ctx context.Context, j *job.Job, following *Following) error {
	following.rewindAfterCrash(j)
	for {
		progress, memory := r.askWithMemory(ctx, j, following.From)
		following.From = progress.Next
		err := following.OnUpdate(j, progress)
		memory.Release()
		if err != nil {
			return err
		}
		if !progress.More {
			return r.replayStep(ctx, j, following)
		}
	}
}

// replayStep reports those events of a job's last step that no worker has given.
// A failure to read them is not returned, since the next look tries again.
func (r *eventReader) replayStep(ctx context.Context, j *job.Job, following *Following) error {
	if following.From == api.NoEvents || following.From >= j.Step.EventCount() {
		return nil
	}
	var updateErr error
	noting := *following
	noting.OnUpdate = func(j *job.Job, progress job.Progress) error {
		updateErr = following.OnUpdate(j, progress)
		return updateErr
	}
	_ = r.replay(ctx, j, j.Step.EventTexts(), &noting)
	following.From = noting.From
	return updateErr
}

// askWithMemory is ask that reserves for the page. After a failure it returns no events, since the next look tries again.
func (r *eventReader) askWithMemory(ctx context.Context, j *job.Job, from int) (job.Progress, *budget.Reservation) {
	var expected int64
	if from != api.NoEvents && isLive(j) {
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
		size += eventBytes + replyBytes(event.Text) + replyBytes(event.Output)
	}
	return size
}

// replay reports stored events, as far as they have not been reported.
func (r *eventReader) replay(ctx context.Context, j *job.Job, stored []job.Text, following *Following) error {
	size := sizeOf(stored)
	memory, err := budget.Reserve(ctx, readerBytes(size)+2*replyCopies*min(size, eventPageBytes))
	if err != nil {
		return err
	}
	defer memory.Release()
	for page, err := range storedPages(ctx, r.blobs, stored, following.From) {
		if err != nil {
			return err
		}
		following.From = page.Next
		if err := following.OnUpdate(j, page); err != nil {
			return err
		}
	}
	return nil
}
