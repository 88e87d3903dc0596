package broker

import (
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/usage"
)

// checkTokens is asked when a job is accepted and again when it is claimed, so a backlog stops too.
func (t *txn) checkTokens(j *job.Job) *job.Error {
	if j.DailyTokens == 0 || t.err != nil {
		return nil
	}
	var used int64
	used, t.err = usage.TokensOn(t.ctx, t.broker.store, j.Conversation.Caller, t.now)
	if t.err != nil || used < j.DailyTokens {
		return nil
	}
	return job.Errorf(job.QuotaExceeded, "you have used %d tokens today, and your daily_tokens is %d: try again after midnight UTC",
		used, j.DailyTokens)
}
