package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// RunSweeper sweeps until ctx ends. Rescuing jobs has a loop of its own, since deleting can take long.
func (b *Broker) RunSweeper(ctx context.Context) {
	interval := b.options.Lease / 10
	var loops sync.WaitGroup
	loops.Go(func() { b.runRescuer(ctx, interval) })
	loops.Go(func() { repeat(ctx, interval, b.clean) })
	loops.Go(func() { repeat(ctx, retentionInterval, b.deleteOldRecords) })
	loops.Wait()
}

// Sweep makes one pass over all that is overdue. Any number of processes may sweep at once.
func (b *Broker) Sweep(ctx context.Context) error { return errors.Join(b.rescue(ctx), b.clean(ctx)) }

// repeat makes a pass at once, and again after each pause. It logs a failure at most once a minute.
func repeat(ctx context.Context, pause time.Duration, pass func(context.Context) error) {
	var lastLogged time.Time
	for ctx.Err() == nil {
		err := pass(ctx)
		if err != nil && ctx.Err() == nil && time.Since(lastLogged) > time.Minute {
			slog.WarnContext(ctx, "the sweep is incomplete", "error", err)
			lastLogged = time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// runRescuer holds back after the store was away. No worker could renew its lease then, so each is given time to.
func (b *Broker) runRescuer(ctx context.Context, interval time.Duration) {
	grace := b.options.Lease / 2
	upSince := time.Now()
	repeat(ctx, interval, func(ctx context.Context) error {
		asked := time.Now()
		if _, err := b.store.Get(ctx, backend.IDKey); err != nil || time.Since(asked) > grace {
			upSince = time.Now()
		}
		if time.Since(upSince) < grace {
			return nil
		}
		return b.rescue(ctx)
	})
}

// rescue moves on the unfinished jobs that are overdue.
func (b *Broker) rescue(ctx context.Context) error {
	present := map[string]bool{}
	return errors.Join(
		b.eachPossiblyOverdue(ctx, func(j *job.Job) error {
			if j.State.Final() || j.Due.After(time.Now()) {
				return nil
			}
			return b.rescueJob(ctx, j.ID, present)
		}),
		// For the case that whoever freed a slot died.
		store.EachGroup(ctx, b.store, parkedPrefix, 1, func(prefix string) error { return b.promote(ctx, prefix) }),
	)
}

// eachPossiblyOverdue visits the jobs that are due. Finished ones wait for their deletion in the same index,
// so if that has a backlog, it visits all unfinished jobs instead.
func (b *Broker) eachPossiblyOverdue(ctx context.Context, visit func(*job.Job) error) error {
	visitIndexed := func(indexKeys []string) error {
		keys := make([]string, len(indexKeys))
		for i, key := range indexKeys {
			keys[i] = jobKey(lastPart(key))
		}
		return eachRecord(ctx, b, keys, func(_ string, j *job.Job) error { return visit(j) })
	}
	due, err := b.store.Keys(ctx, duePrefix, duePrefix+oldestFirst(time.Now()), store.PageSize)
	if err != nil {
		return err
	}
	if len(due) < store.PageSize {
		return visitIndexed(due)
	}
	return store.EachGroup(ctx, b.store, listPrefix+string(Everyone), 1, func(ofAgent string) error {
		active := ofAgent + string(Active) + "/"
		return store.EachPage(ctx, b.store, active, store.End(active), visitIndexed)
	})
}

func (b *Broker) rescueJob(ctx context.Context, id string, present map[string]bool) error {
	return b.update(ctx, func(t *txn) error {
		switch j := t.job(id); {
		case j == nil || j.State.Final() || j.Due.After(t.now):
		case j.State.Leased():
			t.takeBack(j)
		case t.now.Sub(j.AcceptedAt) >= b.options.QueueTime:
			t.fail(j, job.Errorf(job.Busy, "the job waited %v without starting (SHIM_QUEUE_S): send it again, or add workers", b.options.QueueTime))
		case j.State == job.Dispatched:
			t.offerAgain(j, present)
		default:
			t.wait(j, j.State) // it was accepted under a shorter limit
		}
		return nil
	})
}

// clean deletes the jobs, contexts, tickets and bytes whose time is up.
func (b *Broker) clean(ctx context.Context) error {
	now := oldestFirst(time.Now())
	return errors.Join(
		store.EachKey(ctx, b.store, duePrefix, duePrefix+now, func(key string) error { return b.expireJob(ctx, lastPart(key)) }),
		b.expireContexts(ctx),
		store.EachKey(ctx, b.store, trashPrefix, trashPrefix+now, func(key string) error { return b.emptyTrash(ctx, key) }),
	)
}

func (b *Broker) expireJob(ctx context.Context, id string) error {
	return b.update(ctx, func(t *txn) error {
		if j := t.job(id); j != nil && j.State.Final() && !j.Due.After(t.now) {
			return t.deleteJob(j)
		}
		return nil
	})
}
