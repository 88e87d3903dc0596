package bus

import (
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
)

func endSubject(jobID string) string { return "agentshim.end." + jobID }

// AnnounceEnd gives a job whose outcome is committed to all who wait for it.
func (b *Bus) AnnounceEnd(ended *job.Job) error {
	data, err := json.Marshal(ended)
	if err != nil {
		return err
	}
	return b.conn.Publish(endSubject(ended.ID), data)
}

// WatchEnd returns a channel that gets the job if its end is announced after this call.
func (b *Bus) WatchEnd(jobID string) (ends <-chan *job.Job, stop func(), err error) {
	channel := make(chan *job.Job, 1)
	subscription, err := b.conn.Subscribe(endSubject(jobID), func(message *nats.Msg) {
		var ended job.Job
		if json.Unmarshal(message.Data, &ended) == nil && len(channel) == 0 {
			channel <- &ended
		}
	})
	if err != nil {
		return nil, nil, err
	}
	if b.conn.IsConnected() {
		// If this fails the connection is going down, and the watcher reads again when it is back.
		_ = b.conn.FlushTimeout(replyTimeout)
	}
	return channel, func() { _ = subscription.Unsubscribe() }, nil
}
