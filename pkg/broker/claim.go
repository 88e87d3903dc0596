package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/job"
)

// Claim is a worker's lease on a job. Its methods fail with ErrFenced once the job has been taken away.
type Claim struct {
	// Job and Conversation are as they were when the job was claimed.
	Job          job.Job
	Conversation job.Conversation

	broker *Broker
	// awaited, once PrepareFinish has set it, gives the time at which a caller was seen waiting. It is closed if none was.
	awaited chan time.Time
}

// Lease is how long the claim lasts from the start of the call that made or renewed it.
func (c *Claim) Lease() time.Duration { return c.broker.options.Lease }

// update runs change on the job, if the claim still holds.
func (c *Claim) update(ctx context.Context, change func(*txn, *job.Job) error) error {
	keys := []string{jobKey(c.Job.ID), conversationKey(c.Job.Conversation)}
	return c.broker.updateAssuming(ctx, c.broker.cache.lookUp(keys...), func(t *txn) error {
		t.fetch(keys...)
		j := t.job(c.Job.ID)
		if j == nil || j.FencingToken != c.Job.FencingToken {
			return ErrFenced
		}
		return change(t, j)
	})
}

// updatePatiently is update that outlasts an outage of the store. It fails only if change does, or once ctx has ended.
func (c *Claim) updatePatiently(ctx context.Context, change func(*txn, *job.Job) error) error {
	return retry(ctx, func() error {
		var refusal error
		err := c.update(ctx, func(t *txn, j *job.Job) error {
			refusal = change(t, j)
			return refusal
		})
		if err != nil && (errors.Is(err, ErrFenced) || errors.Is(err, refusal)) {
			return backoff.Permanent(err)
		}
		return err
	})
}

// Begin fixes the conversation's workspace, and allows the prompt to be sent. It deletes a conversation that the job replaces.
// If the job has been asked to stop, Begin returns the cause instead.
func (c *Claim) Begin(ctx context.Context, workspace job.Workspace) error {
	err := c.updatePatiently(ctx, func(t *txn, j *job.Job) error {
		if j.State != job.Claimed {
			return nil
		}
		if j.Stop != nil {
			return j.Stop
		}
		conversation := t.conversation(j.Conversation)
		if conversation == nil {
			return ErrFenced
		}
		if j.Replacement != nil {
			conversation = t.replace(conversation, j)
		}
		conversation.Workspace = workspace
		t.begin(j, conversation)
		return nil
	})
	if err == nil && c.Job.Replacement != nil {
		c.broker.collectNow(ctx, c.Job.ConversationUID)
	}
	return err
}

// Renewal is what a job's record asks of its worker, in case the message that said so was lost.
type Renewal struct {
	// Stop is the cause, if the job has been asked to stop.
	Stop    *job.Error
	HasMail bool
}

// Renew extends the lease.
func (c *Claim) Renew(ctx context.Context) (Renewal, error) {
	var renewal Renewal
	err := c.update(ctx, func(t *txn, j *job.Job) error {
		if j.State.Leased() {
			j.Due = t.now.Add(c.Lease())
			renewal = Renewal{Stop: j.Stop, HasMail: j.Inbox.HasMail()}
		}
		return nil
	})
	return renewal, err
}

// Release gives back a job that this claim has not given to a CLI, for another worker to run.
func (c *Claim) Release(ctx context.Context) error {
	return c.update(ctx, func(t *txn, j *job.Job) error {
		switch j.State {
		case job.Running:
			t.interrupt(j, cmp.Or(j.Resumption.Cause, job.Drained))
			t.goOn(j, time.Time{})
		case job.Claimed:
			t.takeBack(j)
		}
		return nil
	})
}
