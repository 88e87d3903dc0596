package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Submission is a turn that a caller asks for.
type Submission struct {
	Context job.Address
	// Request's own Prompt is filled in from Prompt.
	Request job.Request
	Prompt  string
	Slots   int
}

// Submit accepts a turn, creating its context if need be. A *job.Error means that the turn will
// never run. With store.ErrUncertain it may, as the job that is returned.
func (b *Broker) Submit(ctx context.Context, submission Submission) (*job.Job, error) {
	draft := job.Job{
		Format: job.Format, ID: job.NewID(), Nonce: job.NewToken(), Context: submission.Context,
		Request: submission.Request, Slots: submission.Slots, Trace: telemetry.Inject(ctx), State: job.Queued,
	}
	var err error
	if draft.Request.Prompt, err = b.storeText(ctx, draft.Nonce, submission.Prompt); err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	accepted := &draft
	err = b.update(ctx, func(t *txn) (err error) {
		accepted, err = t.accept(&draft)
		return err
	})
	if errors.Is(err, store.ErrUncertain) {
		return &draft, err
	}
	if err != nil {
		_ = b.deleteTexts(context.WithoutCancel(ctx), &draft) // the refusal is what the caller needs to hear
		return nil, job.AsError(err, job.StoreError)
	}
	return accepted, nil
}

func (t *txn) accept(draft *job.Job) (*job.Job, error) {
	t.fetch(storeIDKey, jobKey(draft.ID), contextKey(draft.Context))
	if string(t.entries[storeIDKey].Value) != t.broker.storeID {
		return nil, errWiped
	}
	for existing := t.job(draft.ID); existing != nil; existing = t.job(draft.ID) {
		if existing.Nonce == draft.Nonce {
			return existing, nil
		}
		draft.ID = job.NewID()
	}
	c := t.context(draft.Context)
	if err := t.checkLimits(draft.Context.Caller, c); err != nil {
		return nil, err
	}
	if c == nil {
		c = &job.Context{Format: job.Format, Address: draft.Context, UID: job.NewToken(), UpdatedAt: t.now}
		t.setContext(c.Address, c)
	}
	j := new(*draft)
	j.ContextUID, j.AcceptedAt = c.UID, t.now
	t.setJob(j.ID, j)
	c.Jobs = append(slices.Clone(c.Jobs), j.ID)
	if len(c.Jobs) == 1 {
		t.dispatch(j)
	} else {
		t.wait(j, job.Queued)
	}
	return j, nil
}

func (t *txn) checkLimits(caller string, c *job.Context) error {
	switch limits := t.broker.options; {
	case t.full[unfinishedCounter(caller)]:
		return job.Errorf(job.Busy, "you have %d unfinished jobs, which is the limit (SHIM_MAX_CALLER_JOBS): wait for some to end", limits.CallerJobs)
	case c != nil && len(c.Jobs) >= limits.ContextJobs:
		return job.Errorf(job.Busy, "this context has %d unfinished jobs, which is the limit (SHIM_MAX_CONTEXT_JOBS): wait for some to end", limits.ContextJobs)
	case c == nil && t.full[contextsCounter(caller)]:
		return job.Errorf(job.QuotaExceeded, "you have %d contexts, which is the limit (SHIM_MAX_CONTEXTS): reset those that you no longer need", limits.CallerContexts)
	}
	return nil
}
