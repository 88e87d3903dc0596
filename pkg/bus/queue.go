package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/job"
)

// Work tells a worker that a job may be claimed.
type Work struct {
	JobID        string      `json:"jobId"`
	Conversation job.Address `json:"context"`
	// Pinned says that no other worker can run the job, so it must wait here for room.
	Pinned bool `json:"pinned,omitempty"`
	// Trace holds the W3C trace headers of the span that sent it.
	Trace map[string]string `json:"trace,omitempty"`
}

func workSubject(agent, jobID string) string { return "agentshim.work." + agent + "." + jobID }

// Enqueue puts work on its agent's queue, unless it is there already.
func (b *Bus) Enqueue(ctx context.Context, work Work) error {
	if err := b.checkRoom(); err != nil {
		return err
	}
	data, err := json.Marshal(work)
	if err != nil {
		return err
	}
	_, err = b.js.Publish(ctx, workSubject(work.Conversation.Agent, work.JobID), data)
	// The server has no code of its own for this refusal.
	if err != nil && strings.Contains(err.Error(), "maximum messages per subject exceeded") {
		return nil
	}
	return err
}

// Queue is the work that waits for any worker of one agent.
type Queue struct{ consumer jetstream.Consumer }

// Queue opens an agent's queue.
func (b *Bus) Queue(ctx context.Context, agent string) (*Queue, error) {
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, workStream, jetstream.ConsumerConfig{
		Durable: agent, FilterSubject: workSubject(agent, "*"),
		// Work is acknowledged on arrival; from then on the job's due time guards it.
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: 3 * time.Second,
	})
	if err != nil {
		return nil, fmt.Errorf("open the work queue of %s: %w", agent, err)
	}
	return &Queue{consumer: consumer}, nil
}

// Next waits a while for one piece of work and hands it to take. If take declines, the work goes
// back for another worker. A wait that ends empty is no error.
func (q *Queue) Next(ctx context.Context, take func(Work) bool) error {
	// A pull dies with its server, so it is kept short enough to be made again soon.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	batch, err := q.consumer.Fetch(1, jetstream.FetchContext(ctx))
	if err != nil {
		return err
	}
	message := <-batch.Messages()
	var work Work
	switch {
	case message == nil && ctx.Err() != nil:
		return nil
	case message == nil:
		return batch.Error()
	case json.Unmarshal(message.Data(), &work) != nil:
		return message.Term()
	case take(work):
		return message.Ack()
	}
	return message.Nak()
}

// HasQueued reports whether work waits in an agent's queue. If NATS does not say in time, it does not.
func (b *Bus) HasQueued(ctx context.Context, agent string) bool {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout/4)
	defer cancel()
	consumer, err := b.js.Consumer(ctx, workStream, agent)
	return err == nil && consumer.CachedInfo().NumPending+uint64(consumer.CachedInfo().NumAckPending) > 0
}
