package broker

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// RunSweeper sweeps until ctx ends. While the store is away no worker can renew a lease, so
// sweeping resumes only when it has been back for long enough that they have.
func (b *Broker) RunSweeper(ctx context.Context) {
	interval, grace := b.options.Lease/10, b.options.Lease/2
	for upSince := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		asked := time.Now()
		if _, err := b.store.Get(ctx, storeIDKey); err != nil || time.Since(asked) > grace {
			upSince = time.Now()
		}
		if time.Since(upSince) < grace {
			continue
		}
		if err := b.Sweep(ctx); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "the sweep is incomplete", "error", err)
		}
	}
}

// Sweep makes one pass over all that is overdue. Any number of processes may sweep at once.
func (b *Broker) Sweep(ctx context.Context) error {
	now := oldestFirst(time.Now())
	present := map[string]bool{}
	return errors.Join(
		b.eachKey(ctx, duePrefix, duePrefix+now, func(key string) error { return b.sweepJob(ctx, lastPart(key), present) }),
		// For the case that whoever freed a slot died.
		b.eachGroup(ctx, parkedPrefix, 1, func(prefix string) error { return b.promote(ctx, prefix) }),
		b.expireContexts(ctx),
		b.eachKey(ctx, ticketPrefix, ticketPrefix+now, func(key string) error { return b.deleteKey(ctx, key) }),
		b.eachKey(ctx, trashPrefix, trashPrefix+now, func(key string) error { return b.emptyTrash(ctx, key) }),
	)
}

func (b *Broker) sweepJob(ctx context.Context, id string, present map[string]bool) error {
	return b.update(ctx, func(t *txn) error {
		switch j := t.job(id); {
		case j == nil || j.Due.After(t.now):
		case j.State.Final():
			return t.deleteJob(j)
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

// eachGroup visits the prefixes that keys have, made of that many more parts than the given one.
func (b *Broker) eachGroup(ctx context.Context, prefix string, parts int, visit func(prefix string) error) error {
	for from := prefix; ; {
		keys, err := b.store.Keys(ctx, from, store.End(prefix), 1)
		if err != nil || len(keys) == 0 {
			return err
		}
		group := prefix + strings.Join(strings.SplitAfter(keys[0][len(prefix):], "/")[:parts], "")
		if err := visit(group); err != nil {
			return err
		}
		from = store.End(group)
	}
}

// eachKey visits the keys in a range. One bad record does not keep it from the rest; it returns
// the last failure.
func (b *Broker) eachKey(ctx context.Context, from, to string, visit func(key string) error) (failure error) {
	const pageSize = 100
	for {
		keys, err := b.store.Keys(ctx, from, to, pageSize)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if err := visit(key); err != nil {
				failure = err
			}
		}
		if len(keys) < pageSize || ctx.Err() != nil {
			return failure
		}
		from = keys[len(keys)-1] + "\x00"
	}
}
