package broker

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// FailUnfinished ends every unfinished job with that cause, and returns how many there were. It is for a store that was
// restored from a backup and that no worker uses yet. Even a job that was only queued then may have run since.
func (b *Broker) FailUnfinished(ctx context.Context, cause *job.Error) (int, error) {
	var ids []string
	err := b.eachIndexedJob(ctx, duePrefix, store.End(duePrefix), func(j *job.Job) error {
		if !j.State.Final() {
			ids = append(ids, j.ID)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		// Nothing follows the commit, since the jobs that it would offer are about to fail too.
		_, err := b.transact(ctx, nil, func(t *txn) error {
			t.abandon(t.job(id), cause)
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return len(ids), nil
}

// abandon is stop for a job whose worker will never answer.
func (t *txn) abandon(j *job.Job, cause *job.Error) {
	if j == nil {
		return
	}
	t.stop(j, cause)
	if j.State.Leased() {
		t.takeBack(j)
	}
}
