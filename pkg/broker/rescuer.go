package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// rescuer moves on the unfinished jobs that are overdue: their worker has died, their message was lost, or they have waited too long.
type rescuer struct {
	broker *Broker
	// isSettled is as in contact. Nothing is rescued while it is false.
	isSettled func(now time.Time) bool
}

// rescue makes one pass.
func (r *rescuer) rescue(ctx context.Context) error {
	if !r.isSettled(time.Now()) {
		return nil
	}
	b := r.broker
	reofferer := newReofferer(b)
	overdueErr := r.eachPossiblyOverdue(ctx, func(j *job.Job) error {
		now := time.Now()
		switch {
		case r.needsOffer(j, now):
			return reofferer.offerAgain(ctx, j)
		case isOverdue(j, now):
			return r.rescueJob(ctx, j.ID)
		}
		return nil
	})
	// The process that freed a slot may have died before it handed the slot on.
	parkedErr := store.EachGroup(ctx, b.store, parkedPrefix, 1, func(prefix string) error { return b.promote(ctx, prefix) })
	return errors.Join(overdueErr, parkedErr)
}

// needsOffer reports whether it is time to offer a dispatched job again.
func (r *rescuer) needsOffer(j *job.Job, now time.Time) bool {
	if j.State != job.Dispatched || r.broker.hasWaitedTooLong(j, now) {
		return false
	}
	if !j.UnservedSince.IsZero() {
		return isOverdue(j, now.Add(r.lookAhead()))
	}
	return isOverdue(j, now)
}

// lookAhead is how early a job with no worker is offered again. During an upgrade, the first release offers some jobs only to their
// last worker (see pkg/record), and fails them if that worker is gone. Looking early takes them from its sweeper.
func (r *rescuer) lookAhead() time.Duration { return r.broker.offerTime() / 2 }

func isOverdue(j *job.Job, now time.Time) bool {
	return j != nil && !j.State.Final() && !j.Due.After(now)
}

func (b *Broker) hasWaitedTooLong(j *job.Job, now time.Time) bool {
	return !now.Before(b.waitDeadline(j))
}

// eachPossiblyOverdue visits the jobs that are due. Finished jobs wait for their deletion in the same index,
// so if that has a backlog, it visits all unfinished jobs instead.
func (r *rescuer) eachPossiblyOverdue(ctx context.Context, visit func(*job.Job) error) error {
	b := r.broker
	visitPage := func(indexKeys []string) error { return eachRecord(ctx, b, jobKeysOf(indexKeys), visit) }
	due, err := b.store.Keys(ctx, duePrefix, duePrefix+oldestFirst(time.Now().Add(r.lookAhead())), store.PageSize)
	if err != nil {
		return err
	}
	if len(due) < store.PageSize {
		return visitPage(due)
	}
	return store.EachGroup(ctx, b.store, listPrefix+string(Everyone), 1, func(agentPrefix string) error {
		active := agentPrefix + string(Active) + "/"
		return store.EachPage(ctx, b.store, active, store.End(active), visitPage)
	})
}

// rescueJob takes a job from a silent worker, or fails one that has waited too long.
func (r *rescuer) rescueJob(ctx context.Context, id string) error {
	b := r.broker
	return b.update(ctx, func(t *txn) error {
		j := t.job(id)
		switch {
		case !isOverdue(j, t.now):
			// Its worker has renewed it, or another sweeper was first.
		case !r.isSettled(t.now):
			// This process has slept since the pass began.
		case j.State.Leased():
			t.takeBack(j)
		case j.State == job.Supervising:
			j.Due = t.now.Add(b.options.KeepJobs) // its members have their own deadlines
		case b.hasWaitedTooLong(j, t.now):
			t.fail(j, b.waitedTooLong(j))
		case j.State == job.Deferred:
			t.goOn(j, time.Time{})
		case j.State != job.Dispatched:
			t.wait(j, j.State) // it was accepted under a shorter limit
		}
		return nil
	})
}
