package bus

import (
	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
)

func errandSubject(queue job.Queue) string { return "agentshim.errands." + string(queue) }

// AnnounceErrand wakes one of the processes that serve a queue.
func (b *Bus) AnnounceErrand(queue job.Queue) error { return b.conn.Publish(errandSubject(queue), nil) }

// OnErrand has wake called for this process's share of a queue's announcements, until stop is called.
func (b *Bus) OnErrand(queue job.Queue, wake func()) (stop func(), err error) {
	subscription, err := b.conn.QueueSubscribe(errandSubject(queue), "errands", func(*nats.Msg) { wake() })
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil // It fails only once the connection is closed.
}
