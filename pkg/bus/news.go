package bus

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

// All news of a job has one subject, so that it arrives in order. A message with a reply subject
// asks whether the outcome will be delivered, an empty one tells of new events, and any other is
// the job as it ended.
func newsSubject(jobID string) string      { return "agentshim.news." + jobID }
func progressSubject(worker string) string { return "agentshim.progress." + worker }

// AnnounceEnd gives a job whose outcome is committed to all who wait for it.
func (b *Bus) AnnounceEnd(ended *job.Job) error {
	data, err := record.Encode(ended)
	if err != nil {
		return err
	}
	return b.conn.Publish(newsSubject(ended.ID), data)
}

// AnnounceEvents wakes those who follow a job. If it is lost, they look again by themselves.
func (b *Bus) AnnounceEvents(jobID string) { _ = b.conn.Publish(newsSubject(jobID), nil) }

// IsAwaited reports whether a watcher is about to hand the job's outcome to its caller.
// It is on the path of each turn, and a wrong no costs only a write, so it does not wait long.
func (b *Bus) IsAwaited(ctx context.Context, jobID string) bool {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	awaited, _ := request[bool](ctx, b, newsSubject(jobID), nil)
	return awaited
}

// Watch is the news of one job, from the moment that it was made.
type Watch struct {
	// Ended gets the job at its end, and Stirred a signal when it has new events.
	Ended        chan *job.Job
	Updated      chan struct{}
	subscription *nats.Subscription
}

// Watch listens for news of a job. With delivers, it makes IsAwaited say yes.
func (b *Bus) Watch(jobID string, delivers bool) (*Watch, error) {
	w := &Watch{Ended: make(chan *job.Job, 1), Updated: make(chan struct{}, 1)}
	var err error
	w.subscription, err = b.conn.Subscribe(newsSubject(jobID), func(message *nats.Msg) {
		var ended job.Job
		switch {
		case message.Reply != "":
			_ = message.Respond(strconv.AppendBool(nil, delivers))
		case len(message.Data) == 0 && len(w.Updated) == 0:
			w.Updated <- struct{}{}
		case record.Decode(message.Data, &ended) == nil && len(w.Ended) == 0:
			w.Ended <- &ended
		}
	})
	if err == nil && b.conn.IsConnected() {
		// If this fails the connection is going down, and the watcher reads again when it is back.
		_ = b.conn.FlushTimeout(replyTimeout)
	}
	return w, err
}

// Stop ends the watch.
func (w *Watch) Stop() { _ = w.subscription.Unsubscribe() }

// ProgressQuestion asks for a running job's events from that number on. Below 0 it asks for none.
type ProgressQuestion struct {
	JobID string `json:"jobId"`
	From  int    `json:"from"`
}

// Progress asks the worker that runs a job how far it is. The events stay in that worker's memory
// until the job ends, so a turn that nobody follows costs NATS nothing.
func (b *Bus) Progress(ctx context.Context, worker string, question ProgressQuestion) (job.Progress, error) {
	return request[job.Progress](ctx, b, progressSubject(worker), question)
}

// OnProgress answers for a worker until stop is called.
func (b *Bus) OnProgress(worker string, answer func(ProgressQuestion) job.Progress) (stop func(), err error) {
	return respond(b, progressSubject(worker), answer)
}
