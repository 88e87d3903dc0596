package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

const publishTimeout = 3 * time.Second

// publish sends the messages that a committed txn calls for. They go out even if the caller has
// left. A failure is only logged, since a due time stands behind each of them.
func (t *txn) publish() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), publishTimeout)
	defer cancel()
	var errs []error
	callersToPromote := map[string]bool{}
	for _, r := range t.jobs {
		if !r.changed() || r.new == nil {
			continue
		}
		errs = append(errs, t.announce(ctx, r))
		// Both the job that parks and the one that frees a slot look afterwards, so one sees the other.
		if r.new.State == job.Parked || holdsSlot(r.old) && !holdsSlot(r.new) {
			callersToPromote[r.new.Conversation.Caller] = true
		}
	}
	for _, r := range t.conversations {
		if isGone(r) && r.old.LastWorker != "" && !r.old.OneShot {
			errs = append(errs, t.broker.notify(ctx, r.old.LastWorker, bus.Notice{Drop: r.old.Workspace.Folder}))
		}
	}
	for caller := range callersToPromote {
		if ctx.Value(promoting{}) == nil {
			errs = append(errs, t.broker.promote(ctx, parkedPrefix+callerScope(caller)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		slog.WarnContext(ctx, "a message was not sent; the sweeper will make up for it", "error", err)
	}
}

// announce tells whoever has to act on a job's change.
func (t *txn) announce(ctx context.Context, r *edit[job.Job]) error {
	j := r.new
	if r.old == nil || ends(r) {
		t.broker.observe(ctx, j)
	}
	switch {
	case ends(r):
		return t.broker.bus.AnnounceEnd(j)
	case j.State == job.Dispatched:
		return t.broker.send(ctx, j, t.conversationFor(j))
	case j.Stop != nil && r.old.Stop == nil:
		return t.broker.notify(ctx, j.Worker, bus.Notice{Stop: j.ID})
	}
	return nil
}

func (b *Broker) observe(ctx context.Context, j *job.Job) {
	if b.options.Observe != nil {
		b.options.Observe(ctx, j)
	}
}

// notify does not mind a worker that is gone.
func (b *Broker) notify(ctx context.Context, worker string, notice bus.Notice) error {
	if _, err := b.bus.Notify(ctx, worker, notice); !errors.Is(err, bus.ErrNoWorker) {
		return err
	}
	return nil
}

// send offers a job to the worker that holds its context, or else to any. If none takes it, it is queued.
func (b *Broker) send(ctx context.Context, j *job.Job, c *job.Conversation) (err error) {
	ctx, span := telemetry.Start(telemetry.Extract(ctx, j.Trace), "send "+j.Conversation.Agent, trace.SpanKindProducer,
		telemetry.Messaging("send", j.Conversation.Agent, j.ID)...)
	defer func() { telemetry.End(span, err) }()
	work := bus.Work{JobID: j.ID, Conversation: j.Conversation, Pinned: b.isPinned(c), Trace: telemetry.Inject(ctx)}
	if holder := cmp.Or(j.Successor, c.LastWorker); holder != "" {
		// An unsaved turn is whole only on its holder, which is worth waiting for while it lives.
		offer := work
		offer.Pinned = work.Pinned || c.Checkpoint.Unsaved
		if taken, _ := b.bus.Notify(ctx, holder, bus.Notice{Work: &offer}); taken || work.Pinned {
			return nil
		}
	}
	if taken, _ := b.bus.Offer(ctx, work); taken {
		return nil
	}
	return b.bus.Enqueue(ctx, work)
}

// promoting marks the context of a running promote, whose own commits need not start another.
type promoting struct{}

// promote dispatches the parked jobs under one caller's prefix, oldest first, while slots are free.
func (b *Broker) promote(ctx context.Context, prefix string) error {
	ctx = context.WithValue(ctx, promoting{}, true)
	for from, full := prefix, false; !full; {
		keys, err := b.store.Keys(ctx, from, store.End(prefix), 1)
		if err != nil || len(keys) == 0 {
			return err
		}
		from = keys[0] + "\x00"
		err = b.update(ctx, func(t *txn) error {
			if j := t.job(lastPart(keys[0])); j != nil && j.State == job.Parked {
				t.dispatch(j)
				full = j.State == job.Parked
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
