package broker

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

// rule makes one change to the records. It runs again after each conflict.
// It may even run again after a commit of its own whose answer was lost, and has to recognise that.
type rule func(*txn) error

// update commits a rule's edits, and then does what follows from them.
// If the error is store.ErrUncertain, ctx ended before the store said whether they were applied.
func (b *Broker) update(ctx context.Context, change rule) error {
	return b.updateAssuming(ctx, nil, change)
}

// updateAssuming is update that saves a read. Its first attempt assumes that the store still has those records,
// and counts only if its commit confirms that.
func (b *Broker) updateAssuming(ctx context.Context, assumed map[string]versioned, change rule) error {
	committed, err := b.transact(ctx, assumed, change)
	if err != nil {
		return err
	}
	b.afterCommit(committed)
	return nil
}

// transact repeats a rule until its edits are committed, and returns the attempt that succeeded.
func (b *Broker) transact(ctx context.Context, assumed map[string]versioned, change rule) (*txn, error) {
	atLimit := map[string]bool{}
	writer := &committer{broker: b}
	if len(assumed) > 0 {
		t := newTxn(ctx, b, atLimit, assumed)
		if wrote, _ := writer.attempt(t, change); wrote {
			return t, nil
		}
	}
	for {
		t := newTxn(ctx, b, atLimit, nil)
		_, err := writer.attempt(t, change)
		limit, isLimit := errors.AsType[*store.LimitError](err)
		switch {
		case err == nil:
			return t, nil
		case isLimit:
			atLimit[limit.Counter] = true // the rule now knows to refuse or to park the job
		case writer.uncertain && ctx.Err() != nil:
			return nil, store.ErrUncertain
		case errors.Is(err, store.ErrConflict):
			// Another process was first.
		case writer.uncertain && t.readErr != nil && !errors.Is(err, record.ErrNewerFormat):
			// An error would tell the caller that nothing was written, which is not known yet.
		default:
			return nil, err
		}
	}
}

// committer makes the attempts of one update.
type committer struct {
	broker *Broker
	// uncertain says that a commit has gone unanswered, so it may have been applied.
	uncertain bool
	// replicated says that an attempt has asked to outlast a failover. A later one may find that attempt's edits made,
	// and make none. It is then committed all the same, since the replicas may still lack them.
	replicated bool
}

// attempt runs the rule and commits its edits, if it has made any.
func (c *committer) attempt(t *txn, change rule) (wrote bool, err error) {
	err = change(t)
	if err == nil {
		t.settleDeletions()
		t.sendErrands()
	}
	if t.readErr != nil {
		return false, t.readErr
	}
	if err != nil {
		return false, err
	}
	write, err := t.build()
	if err != nil {
		return false, err
	}
	c.replicated = c.replicated || t.replicated
	write.Replicated = c.replicated
	if len(write.Put)+len(write.Delete) == 0 && !write.Replicated {
		return false, nil
	}
	if err := c.commit(t.ctx, write); err != nil {
		return false, err
	}
	remember(c.broker.cache, t.jobs, write)
	remember(c.broker.cache, t.conversations, write)
	return true, nil
}

// commit sends the same write until the store accepts or rejects it. Its ID keeps it from being applied twice.
func (c *committer) commit(ctx context.Context, write store.Txn) error {
	return retry(ctx, func() error {
		err := c.broker.store.Commit(ctx, write)
		if errors.Is(err, store.ErrUncertain) {
			c.uncertain = true
		}
		_, isLimit := errors.AsType[*store.LimitError](err)
		if !c.uncertain || isLimit || errors.Is(err, store.ErrConflict) {
			return backoff.Permanent(err)
		}
		return err
	})
}

// retry calls try until it returns nil or a backoff.Permanent error, or until ctx ends.
func retry(ctx context.Context, try func() error) error {
	operation := func() (struct{}, error) { return struct{}{}, try() }
	pace := backoff.NewConstantBackOff(100 * time.Millisecond)
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0))
	return err
}
