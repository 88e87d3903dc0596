package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
)

// jobSubject returns the one subject for all messages about a job, which keeps them in order. There are four kinds:
//
//   - A request asks whether a watcher will deliver the job's outcome.
//   - An empty message says that the job has new events.
//   - inboxNews says that its inbox has changed.
//   - Any other message is the record of the job as it ended.
func jobSubject(jobID string) string { return "agentshim.news." + jobID }

const inboxNews = "inbox"

// awaitedTimeout is short because IsAwaited is on the path of every turn, and a wrong "no" costs only one more write.
const awaitedTimeout = 20 * time.Millisecond

// AnnounceEnd sends a job whose outcome is committed to all who watch it.
func (b *Bus) AnnounceEnd(ended *job.Job) error {
	data, err := record.Encode(ended)
	if err != nil {
		return err
	}
	return b.conn.Publish(jobSubject(ended.ID), data)
}

// AnnounceEvents tells all who watch a job that it has new events. If the message is lost, they find those when they next poll.
func (b *Bus) AnnounceEvents(jobID string) { _ = b.conn.Publish(jobSubject(jobID), nil) }

// AnnounceInbox tells all who watch a job that its inbox has changed.
func (b *Bus) AnnounceInbox(jobID string) error {
	return b.conn.Publish(jobSubject(jobID), []byte(inboxNews))
}

// IsAwaited reports whether a watcher is about to hand the job's outcome to its caller. When in doubt it returns false.
func (b *Bus) IsAwaited(ctx context.Context, jobID string) bool {
	ctx, cancel := context.WithTimeout(ctx, awaitedTimeout)
	defer cancel()
	awaited, _ := request[bool](ctx, b.conn, jobSubject(jobID), nil)
	return awaited
}

// Watch receives the announcements about one job. It may miss those from before Confirm, and those made during a reconnect.
type Watch struct {
	// Ended receives the job when it ends.
	Ended <-chan *job.Job
	// Updated receives a signal when the job has new events. Signals that are not taken in time merge into one.
	Updated <-chan struct{}
	// Inbox is the like for the job's inbox.
	Inbox <-chan struct{}

	conn         *nats.Conn
	subscription *nats.Subscription
}

// Watch starts to watch a job. The watcher answers IsAwaited with willDeliver. The caller must stop the watch.
func (b *Bus) Watch(jobID string, willDeliver bool) (*Watch, error) {
	ended := make(chan *job.Job, 1)
	updated := make(chan struct{}, 1)
	inbox := make(chan struct{}, 1)
	subscription, err := b.conn.Subscribe(jobSubject(jobID), func(message *nats.Msg) {
		switch {
		case message.Reply != "":
			respond(message, willDeliver)
		case len(message.Data) == 0:
			sendIfRoom(updated, struct{}{})
		case string(message.Data) == inboxNews:
			sendIfRoom(inbox, struct{}{})
		default:
			var j job.Job
			if record.Decode(message.Data, &j) == nil {
				sendIfRoom(ended, &j)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return &Watch{Ended: ended, Updated: updated, Inbox: inbox, conn: b.conn, subscription: subscription}, nil
}

// Confirm waits until NATS has the subscription, so that no later announcement is missed.
func (w *Watch) Confirm() {
	if w.conn.IsConnected() {
		// If the flush fails, the connection is going down, and the watcher reads the job again after the reconnect.
		_ = w.conn.FlushTimeout(replyTimeout)
	}
}

func sendIfRoom[T any](channel chan<- T, value T) {
	select {
	case channel <- value:
	default:
	}
}

// Stop ends the watch.
func (w *Watch) Stop() { _ = w.subscription.Unsubscribe() }
