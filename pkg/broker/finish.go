package broker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/job"
)

// Outcome is how a turn ended.
type Outcome struct {
	State job.State
	// Result's own Output and Events are filled in from these.
	Result job.Result
	Output string
	Events []job.Event
	// Checkpoint replaces the context's, unless it is nil.
	Checkpoint *job.Checkpoint
}

// PrepareFinish says that Finish will follow soon, so that it need not wait to hear whether the outcome has a waiter.
func (c *Claim) PrepareFinish(ctx context.Context) {
	awaited := make(chan time.Time, 1)
	c.awaited = awaited
	go func() {
		defer close(awaited)
		if tracksDelivery(&c.Job) && c.broker.bus.IsAwaited(ctx, c.Job.ID) {
			awaited <- time.Now()
		}
	}()
}

func (c *Claim) isAwaited(ctx context.Context) bool {
	const stale = 20 * time.Millisecond
	return tracksDelivery(&c.Job) && (c.awaited != nil && time.Since(<-c.awaited) < stale || c.broker.bus.IsAwaited(ctx, c.Job.ID))
}

// Finish commits the job's outcome together with its checkpoint. The outcome exists nowhere else,
// so it keeps trying until ctx ends or the job has been taken away.
func (c *Claim) Finish(ctx context.Context, outcome Outcome) error {
	result := c.storeTexts(ctx, outcome)
	if c.Job.Successor == c.Job.Worker {
		result.Notes = append(slices.Clone(result.Notes), successorNote)
	}
	delivered := c.isAwaited(ctx)
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := c.update(ctx, func(t *txn, j *job.Job) error {
			if j.State.Final() {
				return nil // by this claim, since the sweeper takes the fence away
			}
			conversation := t.conversation(j.Conversation)
			if conversation != nil && outcome.Checkpoint != nil && j.Replacement == nil {
				conversation.Checkpoint = *outcome.Checkpoint
			}
			j.Delivered = delivered
			t.end(j, outcome.State, result)
			return nil
		})
		if errors.Is(err, ErrFenced) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, retryPace(), backoff.WithMaxElapsedTime(0))
	return err
}

func (c *Claim) storeTexts(ctx context.Context, outcome Outcome) job.Result {
	var events job.Text
	var storing sync.WaitGroup
	storing.Go(func() {
		var err error
		if events, err = c.broker.storeText(ctx, c.Job.UID, job.EncodeEvents(outcome.Events)); err != nil {
			events = job.Text{Inline: job.EncodeEvents([]job.Event{{Kind: job.EventCut}})}
		}
	})
	result := outcome.Result
	var err error
	if result.Output, err = c.broker.storeText(ctx, c.Job.UID, outcome.Output); err != nil {
		result.Output = job.Text{Inline: job.CutBytes(outcome.Output, 8*maxInlineBytes)}
		if result.Error == nil && result.Output.Inline != outcome.Output {
			result.Error = job.Errorf(job.StoreError, "only the start of the answer could be kept: %v", err)
		}
	}
	storing.Wait()
	result.Events = events
	return result
}
