package broker

import (
	"context"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
)

// A caller's limits are atomic counters in the store, so concurrent jobs do not conflict on them.
// A commit that would pass a limit fails, and its rule runs again with the counter in txn.atLimit.

func runningCounter(caller string) string       { return "running/" + caller }
func unfinishedCounter(caller string) string    { return "unfinished/" + caller }
func conversationsCounter(caller string) string { return "contexts/" + caller }
func storedCounter(caller string) string        { return "stored/" + caller }
func sharedBasesCounter(caller string) string   { return "bases/" + caller }
func waitingCounter(agent string) string        { return "waiting/" + agent }
func workingCounter(agent string) string        { return "working/" + agent }

// holdsSlot reports whether a job takes one of its caller's slots.
func holdsSlot(j *job.Job) bool {
	return j != nil && (j.State == job.Dispatched || j.State.Leased())
}

// countJob adds a job to the counters, or with a sign of -1 takes it out of them.
func (t *txn) countJob(write *store.Txn, j *job.Job, sign int64) {
	if j == nil {
		return
	}
	caller := j.Conversation.Caller
	write.Increment(storedCounter(caller), sign*storedSize(j), 0)
	if !j.State.Final() {
		write.Increment(unfinishedCounter(caller), sign, int64(t.broker.options.CallerJobs))
	}
	if holdsSlot(j) {
		write.Increment(runningCounter(caller), sign, int64(j.Slots))
	}
	if j.State == job.Dispatched {
		write.Increment(waitingCounter(j.Conversation.Agent), sign, 0)
	}
	if j.State.Leased() {
		write.Increment(workingCounter(j.Conversation.Agent), sign, 0)
	}
}

// storedSize is what a job counts against its caller's storage quota.
func storedSize(j *job.Job) int64 {
	size := j.Request.Prompt.Size() + j.Result.Output.Size() + j.Inbox.Bytes
	for _, events := range j.Result.EventTexts() {
		size += events.Size()
	}
	if ownsChanges(j) {
		changes := j.Result.Changes
		size += max(changes.Stored, changes.Head.Size) // a change set of format 1 lies wholly in its head
	}
	return size
}

// countConversation adds a conversation to the counters, or with a sign of -1 takes it out of them.
func (t *txn) countConversation(write *store.Txn, c *job.Conversation, sign int64) {
	if !isListed(c) {
		return
	}
	caller := c.Address.Caller
	write.Increment(storedCounter(caller), sign*c.Stored(), 0)
	write.Increment(conversationsCounter(caller), sign, int64(t.broker.options.CallerConversations))
}

// countAccount adds an account to the counters, or with a sign of -1 takes it out of them.
func countAccount(write *store.Txn, a *account, sign int64) {
	if a != nil {
		write.Increment(storedCounter(a.Address.Caller), sign*a.Extra, 0)
	}
}

// countBase adds a base to the counters of the caller whose job stored it, or with a sign of -1 takes it out of them.
func (t *txn) countBase(write *store.Txn, base *baseRecord, sign int64) {
	if base == nil {
		return
	}
	if !base.Shared {
		write.Increment(storedCounter(base.Caller), sign*base.Bytes, 0)
		return
	}
	// As with a turn, the base that passes the limit is the last to be accepted.
	limit := int64(t.broker.options.CallerBytes)
	if limit > 0 {
		limit += base.Bytes
	}
	write.Increment(sharedBasesCounter(base.Caller), sign*base.Bytes, limit)
}

// storageLimit is what the caller of a new job may have stored. A conversation that the job will replace does not count.
func (t *txn) storageLimit(j *job.Job) int64 {
	limit := int64(t.broker.options.CallerBytes)
	if limit > 0 && j.Replacement != nil {
		limit += max(0, t.storedBy(t.conversation(j.Conversation)))
	}
	return limit
}

// checkLimits says why a submission is refused, if it is. The conversation is nil if the submission would create it.
func (t *txn) checkLimits(submission *Submission, c *job.Conversation) error {
	caller := submission.Conversation.Caller
	limits := t.broker.options
	switch {
	case t.atLimit[unfinishedCounter(caller)]:
		return job.Errorf(job.Busy, "you have %d unfinished jobs, which is the limit (SHIM_MAX_CALLER_JOBS): wait for some to end",
			limits.CallerJobs)
	case c != nil && c.Expired:
		return job.Errorf(job.SessionExpired,
			"this conversation was deleted after going unused (SHIM_KEEP_CONTEXTS_S): set create_new to begin again")
	case t.atLimit[storedCounter(caller)]:
		return job.Errorf(job.QuotaExceeded,
			"you have %d MiB stored, which is the limit (SHIM_MAX_STORED_MB): reset the contexts that you no longer need",
			limits.CallerBytes>>20)
	case c != nil && len(c.Jobs) >= limits.ConversationJobs && !submission.CreateNew:
		return job.Errorf(job.Busy, "this context has %d unfinished jobs, which is the limit (SHIM_MAX_CONTEXT_JOBS): wait for some to end",
			limits.ConversationJobs)
	case c == nil && t.atLimit[conversationsCounter(caller)]:
		return job.Errorf(job.QuotaExceeded,
			"you have %d contexts, which is the limit (SHIM_MAX_CONTEXTS): reset those that you no longer need", limits.CallerConversations)
	}
	return nil
}

// checkQuotas refuses a job whose caller has used up their tokens or their dollars.
// It is asked when a job is accepted and again when it is claimed, so that a backlog stops too.
func (t *txn) checkQuotas(j *job.Job) *job.Error {
	refusal := t.checkTokens(j)
	if refusal == nil && t.readErr == nil {
		refusal, t.readErr = usage.CheckBudget(t.ctx, t.broker.store, j, t.now)
	}
	return refusal
}

// Spend records what the turn has cost in all so far. It returns the refusal if its caller may spend no more,
// and keeps trying as SaveStep does.
func (c *Claim) Spend(ctx context.Context, usd float64) (refusal *job.Error, err error) {
	err = c.updateRunning(ctx, func(_ *txn, j *job.Job) error {
		j.SpentUSD = max(j.SpentUSD, usd)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = retry(ctx, func() (err error) {
		refusal, err = usage.CheckBudget(ctx, c.broker.store, &c.Job, time.Now())
		return err
	})
	return refusal, err
}

func (t *txn) checkTokens(j *job.Job) *job.Error {
	if j.DailyTokens == 0 || t.readErr != nil {
		return nil
	}
	used, err := usage.TokensOn(t.ctx, t.broker.store, j.Conversation.Caller, t.now)
	t.readErr = err
	if err != nil || used < j.DailyTokens {
		return nil
	}
	return job.Errorf(job.QuotaExceeded, "you have used %d tokens today, and your daily_tokens is %d: try again after midnight UTC",
		used, j.DailyTokens)
}
