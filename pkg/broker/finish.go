package broker

import (
	"context"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const successorNote = "The worker that had this conversation does not answer, so the turn ran on another worker that has its folder."

var errBaseNotHeld = job.Errorf(job.StoreError,
	"the turn ran, but it rests on a base that was not kept for it, so the conversation goes on from the turn before")

// Outcome is how a job ended.
type Outcome struct {
	State job.State
	// Result's own Output and Events are filled in from the two fields below.
	Result job.Result
	Output string
	Events []job.Event
	// Checkpoint replaces the conversation's, unless it is nil.
	Checkpoint *job.Checkpoint
	// Ran says that this claim has given a CLI the turn, so that the outcome covers all of its steps.
	Ran bool
	// Follow, if set, is a pull request that is to be followed from now on, or with Unfollow no longer.
	Follow   *job.Follow
	Unfollow bool
	// Published is set by a push that has succeeded.
	Published *job.Published
}

// PrepareFinish starts to ask whether a caller is waiting for the outcome. Calling it shortly before Finish saves a round trip.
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

// isAwaited reports whether a caller is about to get the outcome.
func (c *Claim) isAwaited(ctx context.Context) bool {
	const staleAfter = 20 * time.Millisecond
	if !tracksDelivery(&c.Job) {
		return false
	}
	if c.awaited != nil && time.Since(<-c.awaited) < staleAfter {
		return true
	}
	return c.broker.bus.IsAwaited(ctx, c.Job.ID)
}

// Finish commits the job's outcome together with its checkpoint. The outcome exists nowhere else,
// so Finish keeps trying until ctx ends or the job has been taken away.
func (c *Claim) Finish(ctx context.Context, outcome Outcome) error {
	outcome.Result = c.broker.storeResult(ctx, c.Job.UID, outcome)
	if c.Job.Successor == c.Job.Worker {
		outcome.Result.Notes = append(slices.Clone(outcome.Result.Notes), successorNote)
	}
	delivered := c.isAwaited(ctx)
	return c.updatePatiently(ctx, func(t *txn, j *job.Job) error {
		t.finish(j, outcome, delivered)
		return nil
	})
}

// finish ends a job with an outcome whose Result is complete.
func (t *txn) finish(j *job.Job, outcome Outcome, delivered bool) {
	if j.State.Final() {
		return // this claim has ended it, since the sweeper would have taken the fencing token away
	}
	if j.Step != nil && !outcome.Ran {
		outcome.Result = t.keepLastStep(j, outcome.Result)
	}
	if j.Step != nil && outcome.Result.Events == unstoredEvents() {
		outcome.Result.EventParts = append(j.Step.EventTexts(), unstoredEvents())
	}
	conversation := t.conversation(j.Conversation)
	if conversation != nil && outcome.Checkpoint != nil && j.Replacement == nil {
		if holdsBases(j, conversation, *outcome.Checkpoint) {
			t.setCheckpointAfter(j, conversation, *outcome.Checkpoint)
		} else {
			conversation.Checkpoint.Revision = job.NewToken() // the worker's copy holds a turn that did not count
			outcome.Result.Error = errBaseNotHeld
		}
	}
	if conversation != nil && outcome.Published != nil {
		conversation.Published = withPullRequestOf(conversation.Published, *outcome.Published)
	}
	if outcome.Follow != nil {
		t.follow(*outcome.Follow, outcome.Unfollow)
	}
	j.Delivered = delivered
	t.end(j, outcome.State, outcome.Result)
}

// withPullRequestOf keeps a branch's pull request when a plain push adds to that branch.
func withPullRequestOf(earlier *job.Published, latest job.Published) *job.Published {
	if latest.URL == "" && earlier != nil && earlier.Repo == latest.Repo && earlier.Branch == latest.Branch {
		latest.URL = earlier.URL
		latest.Number = earlier.Number
	}
	return &latest
}
