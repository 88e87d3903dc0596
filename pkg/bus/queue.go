package bus

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	workStream = "AGENTSHIM_WORK"
	// fetchTimeout is short because a pull request dies with its server, and must then be made again soon.
	fetchTimeout = 3 * time.Second
	// ackTimeout is short because work is acknowledged when it arrives. From then on, the job's due time guards it.
	ackTimeout = 3 * time.Second
)

func workSubject(agent, jobID string) string { return "agentshim.work." + agent + "." + jobID }
func offerSubject(agent string) string       { return "agentshim.offer." + agent }

// repoOfferSubject hashes the address, which may hold dots and spaces.
func repoOfferSubject(agent, repository string) string {
	hash := sha256.Sum256([]byte(repository))
	return offerSubject(agent) + "." + hex.EncodeToString(hash[:12])
}

func workStreamConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:      workStream,
		Subjects:  []string{workSubject("*", "*")},
		Retention: jetstream.WorkQueuePolicy,
		MaxAge:    2 * time.Hour,
		// A job that is published again while it still waits keeps its place, and counts once.
		MaxMsgsPerSubject:    1,
		Discard:              jetstream.DiscardNew,
		DiscardNewPerSubject: true,
	}
}

// Work tells a worker that a job may be claimed.
type Work struct {
	JobID        string      `json:"jobId"`
	Conversation job.Address `json:"context"`
	// Pinned says that no other worker can run the job, so the receiver must keep it until it has room.
	Pinned bool `json:"pinned,omitempty"`
	// Trace has the W3C trace headers of the span that sent the work.
	Trace map[string]string `json:"trace,omitempty"`
}

// Offer hands work to any one worker of its agent, and reports whether that worker had room for it.
// Unlike Enqueue, it writes nothing to disk.
func (b *Bus) Offer(ctx context.Context, work Work) (bool, error) {
	return request[bool](ctx, b.conn, offerSubject(work.Conversation.Agent), work)
}

// OnOffer calls take, which must not block, for this worker's share of the offers to an agent, until stop is called.
func (b *Bus) OnOffer(agent string, take func(Work) bool) (stop func(), err error) {
	return serve(b.conn, offerSubject(agent), take)
}

// OfferForRepo is Offer among the workers that have a repository, which is named as by repo.Canonical.
// If there is no such worker, it fails at once with ErrNoWorker.
func (b *Bus) OfferForRepo(ctx context.Context, repository string, work Work) (bool, error) {
	return request[bool](ctx, b.conn, repoOfferSubject(work.Conversation.Agent, repository), work)
}

// OnOfferForRepo is OnOffer for the offers of OfferForRepo.
func (b *Bus) OnOfferForRepo(agent, repository string, take func(Work) bool) (stop func(), err error) {
	return serve(b.conn, repoOfferSubject(agent, repository), take)
}

// Enqueue puts work on its agent's queue, unless it is there already.
func (b *Bus) Enqueue(ctx context.Context, work Work) error {
	if err := b.storage().CheckRoom(); err != nil {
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

// HasQueued reports whether work waits in an agent's queue. It returns false if NATS does not answer quickly.
func (b *Bus) HasQueued(ctx context.Context, agent string) bool {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout/4)
	defer cancel()
	consumer, err := b.js.Consumer(ctx, workStream, agent)
	if err != nil {
		return false
	}
	info := consumer.CachedInfo()
	return info.NumPending > 0 || info.NumAckPending > 0
}

// Queue is the work that waits for any worker of one agent.
type Queue struct{ consumer jetstream.Consumer }

// Queue opens an agent's queue. All workers of the agent share it.
func (b *Bus) Queue(ctx context.Context, agent string) (*Queue, error) {
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, workStream, jetstream.ConsumerConfig{
		Durable:       agent,
		FilterSubject: workSubject(agent, "*"),
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       ackTimeout,
	})
	if err != nil {
		return nil, fmt.Errorf("open the work queue of %s: %w", agent, err)
	}
	return &Queue{consumer: consumer}, nil
}

// Next waits a few seconds for one piece of work, and calls take with it. If take returns false, the work goes back on the queue.
// It is no error if no work arrives.
func (q *Queue) Next(ctx context.Context, take func(Work) bool) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	batch, err := q.consumer.Fetch(1, jetstream.FetchContext(ctx))
	if err != nil {
		return err
	}
	message := <-batch.Messages()
	if message == nil {
		if ctx.Err() != nil {
			return nil
		}
		return batch.Error()
	}
	var work Work
	if err := json.Unmarshal(message.Data(), &work); err != nil {
		return message.Term() // No other worker could decode it either.
	}
	if !take(work) {
		return message.Nak()
	}
	return message.Ack()
}
