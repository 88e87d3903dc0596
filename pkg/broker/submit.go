package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Submission is a turn that a caller asks for.
type Submission struct {
	Conversation job.Address
	// Request has its prompt in memory. Its Preview and PromptChars are filled in from that.
	Request job.Request
	// These three are as in a job.Job.
	CallerName  string
	Slots       int
	DailyTokens int64
	Idempotency Idempotency
	// CreateNew stops the context's jobs, and deletes the context once this turn begins in a new one.
	CreateNew bool
	// Fork, if set, makes the conversation that the turn begins in, by copying another's blobs to the owners that follow from uid.
	// Submit calls it outside any transaction, and not for a retry. If the turn is refused, Submit deletes the copies.
	Fork   func(ctx context.Context, uid string) (*job.Conversation, error)
	forked *job.Conversation
}

// ErrForkExists means that a fork was to go by the ID of a conversation that exists.
var ErrForkExists = errors.New("a fork is a new context, and one with this context_id exists: choose another")

const previewChars = 200

// Draft returns the job that a submission asks for, as it is before it is accepted.
func (s *Submission) Draft(ctx context.Context) *job.Job {
	draft := &job.Job{
		ID: job.NewID(), UID: job.NewToken(), Conversation: s.Conversation, Request: s.Request,
		CallerName: s.CallerName, Slots: s.Slots, DailyTokens: s.DailyTokens,
		Trace: telemetry.Inject(ctx), State: job.Queued, IdempotencyKey: s.joinKey(), Fingerprint: s.Idempotency.Fingerprint,
		Requester: s.Idempotency.Requester,
	}
	text := s.Request.Prompt.Text()
	draft.Request.Preview = job.CutChars(text, previewChars)
	draft.Request.PromptChars = utf8.RuneCountInString(text)
	return draft
}

// Submit accepts a turn, creating its context if need be, or returns the job that it is a retry of.
// With store.ErrUncertain the turn may run, as the job that is returned; with any other error it never will.
func (b *Broker) Submit(ctx context.Context, submission Submission) (accepted *job.Job, joined bool, err error) {
	draft := submission.Draft(ctx)
	var trash []string
	if submission.Request.Prompt.Size() > maxInlineBytes {
		if trash, err = b.markAsTrash(ctx, draft.UID); err != nil {
			return nil, false, err
		}
	}
	if submission.Fork != nil {
		// A retry is looked for first, which spares it the copy.
		first, err := b.joined(ctx, &submission)
		if first != nil || err != nil {
			return first, first != nil, err
		}
		uid := job.NewToken()
		marked, err := b.markAsTrash(ctx, uid)
		if err != nil {
			return nil, false, err
		}
		trash = append(trash, marked...)
		defer func() {
			if accepted == nil || joined {
				b.purgeNow(context.WithoutCancel(ctx), uid) // no quota counts this copy
			}
		}()
		if submission.forked, err = submission.Fork(ctx, uid); err != nil {
			return nil, false, err
		}
	}
	if draft.Request.Prompt, err = b.storePrompt(ctx, draft.UID, submission.Request.Prompt); err != nil {
		return nil, false, err
	}
	err = b.update(ctx, func(t *txn) (err error) {
		if accepted, err = t.accept(draft, &submission); err == nil && accepted.UID == draft.UID {
			t.rescued = trash
		}
		return err
	})
	if errors.Is(err, store.ErrUncertain) {
		return draft, false, err
	}
	joined = err == nil && accepted.UID != draft.UID
	if joined || err != nil {
		_ = b.deleteTexts(context.WithoutCancel(ctx), draft) // the answer is what the caller needs to hear
	}
	if err != nil {
		return nil, false, err
	}
	return accepted, joined, nil
}

func (t *txn) accept(draft *job.Job, submission *Submission) (*job.Job, error) {
	t.fetch(backend.IDKey, jobKey(draft.ID), conversationKey(draft.Conversation), cmp.Or(draft.IdempotencyKey, backend.IDKey))
	if string(t.entries[backend.IDKey].Value) != t.broker.storeID {
		return nil, backend.ErrWiped
	}
	for existing := t.job(draft.ID); existing != nil; existing = t.job(draft.ID) {
		if existing.UID == draft.UID {
			return existing, nil
		}
		draft.ID = job.NewID()
	}
	if first, err := t.retried(submission); first != nil || err != nil {
		return first, err
	}
	c := t.conversation(draft.Conversation)
	if submission.CreateNew && c != nil && c.Expired {
		c = nil // there is nothing left to lose
	}
	if err := t.checkTokens(draft); err != nil {
		return nil, err
	}
	if err := t.checkLimits(submission, c); err != nil {
		return nil, err
	}
	j := new(*draft)
	switch {
	case c == nil:
		c = submission.newContext(t.now)
		t.setConversation(c.Address, c)
	case submission.CreateNew:
		j.Replacement = submission.newContext(t.now)
	case submission.forked != nil:
		return nil, ErrForkExists
	}
	j.ConversationUID = c.UID
	j.AcceptedAt = t.now
	t.setJob(j.ID, j)
	t.link(j)
	earlier := c.Jobs
	c.Jobs = append(slices.Clone(earlier), j.ID)
	if len(earlier) == 0 {
		t.dispatch(j)
		return j, nil
	}
	t.wait(j, job.Queued)
	if submission.CreateNew {
		t.stopAll(earlier, job.Errorf(job.Killed, "job %s is to begin this conversation anew", j.ID))
	}
	return j, nil
}

func (s *Submission) newContext(now time.Time) *job.Conversation {
	c := job.Conversation{Address: s.Conversation, UID: job.NewToken(), OneShot: s.Request.Kind.IsOneShot()}
	if s.forked != nil {
		c = *s.forked
	}
	c.UpdatedAt = now
	return &c
}

func (t *txn) checkLimits(submission *Submission, c *job.Conversation) error {
	caller := submission.Conversation.Caller
	limits := t.broker.options
	switch {
	case t.full[unfinishedCounter(caller)]:
		return job.Errorf(job.Busy, "you have %d unfinished jobs, which is the limit (SHIM_MAX_CALLER_JOBS): wait for some to end",
			limits.CallerJobs)
	case c != nil && c.Expired:
		return job.Errorf(job.SessionExpired,
			"this conversation was deleted after going unused (SHIM_KEEP_CONTEXTS_S): set create_new to begin again")
	case t.full[storedCounter(caller)]:
		return job.Errorf(job.QuotaExceeded,
			"you have %d MiB stored, which is the limit (SHIM_MAX_STORED_MB): reset the contexts that you no longer need",
			limits.CallerBytes>>20)
	case c != nil && len(c.Jobs) >= limits.ConversationJobs && !submission.CreateNew:
		return job.Errorf(job.Busy, "this context has %d unfinished jobs, which is the limit (SHIM_MAX_CONTEXT_JOBS): wait for some to end",
			limits.ConversationJobs)
	case c == nil && t.full[contextsCounter(caller)]:
		return job.Errorf(job.QuotaExceeded,
			"you have %d contexts, which is the limit (SHIM_MAX_CONTEXTS): reset those that you no longer need", limits.CallerConversations)
	}
	return nil
}
