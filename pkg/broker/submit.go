package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

const previewChars = 200

// Submission is a job that a caller asks for.
type Submission struct {
	Conversation job.Address
	// Request has its prompt in memory. Its Preview and PromptChars are filled in from that.
	Request job.Request
	// CallerName, Slots, ReservedSlots, FallbackReserves, DailyTokens and Budget are as in job.Job.
	CallerName       string
	Slots            int
	ReservedSlots    int
	FallbackReserves []job.Reserve
	DailyTokens      int64
	Budget           job.Budget
	Idempotency      Idempotency
	// Receivers and Wakes are as in job.Job too.
	Receivers []job.Receiver
	Wakes     string
	// CreateNew stops the conversation's jobs, and deletes the conversation once this turn begins in a new one.
	CreateNew bool
	// Fork, if set, makes the job begin in a new conversation that goes on from another.
	Fork *Fork
	// NativeAgent is set if the conversation's ID is that of a session which this agent's own CLI has on the caller's machine.
	NativeAgent string
}

// Draft returns the job that a submission asks for, as it is before it is accepted.
func (s *Submission) Draft(ctx context.Context) *job.Job {
	draft := &job.Job{
		ID:               job.NewID(),
		UID:              job.NewToken(),
		Conversation:     s.Conversation,
		Request:          s.Request,
		CallerName:       s.CallerName,
		Slots:            s.Slots,
		ReservedSlots:    s.ReservedSlots,
		FallbackReserves: s.FallbackReserves,
		DailyTokens:      s.DailyTokens,
		Budget:           s.Budget,
		Receivers:        s.Receivers,
		Wakes:            s.Wakes,
		Trace:            telemetry.Inject(ctx),
		State:            job.Queued,
		IdempotencyKey:   s.idempotencyKey(),
		Fingerprint:      s.Idempotency.Fingerprint,
		Requester:        s.Idempotency.Requester,
	}
	text := s.Request.Prompt.Text()
	draft.Request.Preview = strings.Clone(job.CutChars(text, previewChars)) // or else it would keep the whole text in memory
	draft.Request.PromptChars = utf8.RuneCountInString(text)
	return draft
}

// Submit accepts a job, and creates its conversation if need be. For a retry, it returns the first call's job as joined.
// With store.ErrUncertain it also returns the job, which may or may not run. After any other error the job never runs.
func (b *Broker) Submit(ctx context.Context, submission Submission) (j *job.Job, joined bool, err error) {
	pending, err := b.prepare(ctx, submission)
	if err != nil {
		return nil, false, err
	}
	return b.submitAll(ctx, []*pendingJob{pending}, func(t *txn) (*job.Job, error) { return t.accept(pending) })
}

// prepare stores what a submission's job will refer to.
func (b *Broker) prepare(ctx context.Context, submission Submission) (pending *pendingJob, err error) {
	if submission.Fork, err = b.withRecap(ctx, &submission); err != nil {
		return nil, err
	}
	draft := submission.Draft(ctx)
	pending = &pendingJob{submission: &submission, draft: draft}
	if !needsBlobs(draft.Request.Prompt) {
		return pending, nil
	}
	trash, err := b.markAsTrash(ctx, draft.UID)
	if err != nil {
		return nil, err
	}
	pending.trash = []string{trash}
	draft.Request.Prompt, err = b.storePrompt(ctx, draft.UID, draft.Request.Prompt)
	return pending, err
}

// submitAll commits a rule that accepts all of the jobs or none. It returns what Submit would for the first.
func (b *Broker) submitAll(ctx context.Context, all []*pendingJob, accept func(*txn) (*job.Job, error)) (*job.Job, bool, error) {
	var j *job.Job
	err := b.update(ctx, func(t *txn) (err error) {
		j, err = accept(t)
		return err
	})
	if errors.Is(err, store.ErrUncertain) {
		return all[0].draft, false, err
	}
	if err == nil && j.UID == all[0].draft.UID {
		return j, false, nil
	}
	for _, pending := range all {
		if mayOwnTexts(pending.draft) {
			_ = b.blobs.Delete(context.WithoutCancel(ctx), pending.draft.UID) // or else the sweeper will
		}
	}
	if err != nil {
		return nil, false, err
	}
	return j, true, nil
}

// pendingJob is a submission with all that has been stored for it.
type pendingJob struct {
	submission *Submission
	draft      *job.Job
	// trash are the keys that have its blobs deleted, unless it is accepted.
	trash []string
	// attempts are those of a best_of.
	attempts []*pendingJob
}

// markAsTrash comes before blobs are stored that no record refers to yet. The commit that writes the record
// deletes the key that it returns, so a crash in between leaves nothing behind.
func (b *Broker) markAsTrash(ctx context.Context, uid string) (string, error) {
	key := trashKey(time.Now().Add(trashGrace), uid)
	err := b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Put: map[string][]byte{key: nil}})
	if err != nil && !errors.Is(err, store.ErrUncertain) {
		return "", err
	}
	return key, nil
}

// accept returns the new job, or the job that the submission is a retry of.
func (t *txn) accept(pending *pendingJob) (*job.Job, error) {
	draft := pending.draft
	keys := []string{backend.IDKey, jobKey(draft.ID), conversationKey(draft.Conversation)}
	if draft.IdempotencyKey != "" {
		keys = append(keys, draft.IdempotencyKey)
	}
	if fork := pending.submission.Fork; fork != nil {
		keys = append(keys, conversationKey(fork.Source))
	}
	t.fetch(keys...)
	if string(t.entries[backend.IDKey].Value) != t.broker.storeID {
		return nil, backend.ErrWiped
	}
	for t.job(draft.ID) != nil {
		if existing := t.job(draft.ID); existing.UID == draft.UID {
			t.cancelledTrash = append(t.cancelledTrash, pending.trash...)
			return existing, nil // an earlier attempt was committed, and its answer was lost
		}
		draft.ID = job.NewID()
	}
	if first, err := t.retried(pending.submission); first != nil || err != nil {
		return first, err
	}
	if len(pending.attempts) > 0 {
		return t.createBestOf(pending)
	}
	return t.create(pending)
}

// create stores a new job, last in its conversation.
func (t *txn) create(pending *pendingJob) (*job.Job, error) {
	submission := pending.submission
	j := new(*pending.draft)
	c := t.conversation(j.Conversation)
	if submission.CreateNew && c != nil && c.Expired {
		c = nil // there is nothing left to lose
	}
	if refusal := t.checkQuotas(j); refusal != nil {
		return nil, refusal
	}
	if err := t.checkLimits(submission, c); err != nil {
		return nil, err
	}
	if c != nil && (record.NeedsNewerRelease(j.Request) || record.IsUnattended(j)) && t.isRunByFirstRelease(c) {
		return nil, errRunByFirstRelease
	}
	var err error
	switch {
	case c == nil:
		if j.Result.Notes, err = t.checkNewID(submission); err != nil {
			return nil, err
		}
		c, err = t.newConversation(submission)
		t.setConversation(j.Conversation, c)
		t.shortenAncestry(c)
	case submission.CreateNew:
		j.Replacement, err = t.newConversation(submission)
	case submission.Fork != nil:
		err = ErrForkExists
	}
	if err != nil {
		return nil, err
	}
	j.Result.Notes = append(j.Result.Notes, forkNotes(submission)...)
	j.ConversationUID = c.UID
	j.AcceptedAt = t.now
	noteRepos(j, cmp.Or(j.Replacement, c))
	t.setJob(j.ID, j)
	t.link(j)
	t.cancelledTrash = append(t.cancelledTrash, pending.trash...)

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

func (t *txn) newConversation(submission *Submission) (*job.Conversation, error) {
	c := &job.Conversation{
		Address:   submission.Conversation,
		UID:       job.NewToken(),
		OneShot:   submission.Request.Kind.IsOneShot(),
		UpdatedAt: t.now,
	}
	if apply := submission.Request.Apply; apply != nil && apply.Task != nil {
		pinToTask(c, apply.Task)
	}
	if submission.Fork == nil {
		return c, nil
	}
	return c, t.fork(c, submission)
}
