package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

const publishTimeout = 4 * time.Second

// afterCommit sends the messages that a commit calls for, and hands on the slots that it has freed.
// It does so even if the caller has left. A failure is only logged, since the sweeper makes up for it.
func (b *Broker) afterCommit(t *txn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), publishTimeout)
	defer cancel()
	b.publish(ctx, t)
	for caller := range callersToPromote(t) {
		logUnsent(ctx, b.promote(ctx, parkedPrefix+callerScope(caller)))
	}
}

func logUnsent(ctx context.Context, err error) {
	if err != nil {
		slog.WarnContext(ctx, "a message was not sent; the sweeper will make up for it", "error", err)
	}
}

// publish tells whoever has to act on a commit.
func (b *Broker) publish(ctx context.Context, t *txn) {
	var errs []error
	for _, e := range t.jobs {
		if e.after != nil && e.changed() {
			errs = append(errs, b.announce(ctx, t, e), b.announceInbox(ctx, e))
		}
	}
	for _, e := range t.conversations {
		if isDeleted(e) && e.before.LastWorker != "" && !e.before.OneShot {
			errs = append(errs, b.notify(ctx, e.before.LastWorker, bus.WorkerMessage{RemoveFolder: e.before.Workspace.Folder}))
		}
	}
	for _, e := range t.errands {
		if e.after != nil && e.changed() && !e.after.Due.After(t.now) {
			errs = append(errs, b.bus.AnnounceErrand(e.after.Queue))
		}
	}
	logUnsent(ctx, errors.Join(errs...))
}

func (b *Broker) announce(ctx context.Context, t *txn, e *edit[job.Job]) error {
	j := e.after
	isNew := e.before == nil
	if b.options.Observe != nil && (isNew || isEnding(e)) {
		b.options.Observe(ctx, j)
	}
	if j.IsInterrupted() && !isNew && e.before.State != j.State {
		b.bus.AnnounceEvents(j.ID) // no worker tells the job's followers what it now waits for
	}
	switch {
	case isEnding(e):
		return b.bus.AnnounceEnd(j)
	case j.State == job.Dispatched:
		return b.send(ctx, j, t.conversationFor(j))
	case j.Stop != nil && j.Worker != "" && !isNew && e.before.Stop == nil:
		return b.notify(ctx, j.Worker, bus.WorkerMessage{StopJob: j.ID})
	}
	return nil
}

// announceInbox wakes the worker that has a new message to take, and the calls that wait for it to ask or to take one.
func (b *Broker) announceInbox(ctx context.Context, e *edit[job.Job]) error {
	j := e.after
	if e.before == nil || j.State.Final() {
		return nil
	}
	before := e.before.Inbox
	var errs []error
	if j.State.Leased() && j.Inbox.HasMail() && len(j.Inbox.Messages) > len(before.Messages) {
		errs = append(errs, b.notify(ctx, j.Worker, bus.WorkerMessage{Mail: j.ID}))
	}
	if j.Inbox.Open != before.Open || j.Inbox.Taken != before.Taken {
		errs = append(errs, b.bus.AnnounceInbox(j.ID))
	}
	return errors.Join(errs...)
}

// notify sends a message to one worker. It is no error if that worker is gone.
func (b *Broker) notify(ctx context.Context, worker string, message bus.WorkerMessage) error {
	_, err := b.bus.SendToWorker(ctx, worker, message)
	if errors.Is(err, bus.ErrNoWorker) {
		return nil
	}
	return err
}

// send offers a job to its conversation's last worker, then to a worker that has its repository, and then to any worker.
// If none takes it, it goes on the agent's queue.
func (b *Broker) send(ctx context.Context, j *job.Job, c *job.Conversation) (err error) {
	agent := j.Conversation.Agent
	ctx = telemetry.Extract(ctx, j.Trace)
	ctx, span := telemetry.Start(ctx, "send "+agent, trace.SpanKindProducer, telemetry.Messaging("send", agent, j.ID)...)
	defer func() { telemetry.End(span, err) }()

	work := bus.Work{JobID: j.ID, Conversation: j.Conversation, Pinned: b.isPinned(c), Trace: telemetry.Inject(ctx)}
	if preferred := cmp.Or(j.Successor, c.LastWorker); preferred != "" {
		// An unsaved turn is whole only on the worker that ran it, so that worker is worth waiting for while it lives.
		direct := work
		direct.Pinned = work.Pinned || isUnsaved(j, c)
		if taken, _ := b.bus.SendToWorker(ctx, preferred, bus.WorkerMessage{Work: &direct}); taken || work.Pinned {
			return nil
		}
	}
	if repository := firstRepo(j, c); repository != "" {
		if taken, _ := b.bus.OfferForRepo(ctx, repository, work); taken {
			return nil
		}
	}
	if taken, _ := b.bus.Offer(ctx, work); taken {
		return nil
	}
	return b.bus.Enqueue(ctx, work)
}

// isUnsaved reports whether a job goes on from work that only its conversation's last worker has.
func isUnsaved(j *job.Job, c *job.Conversation) bool {
	if j.Step != nil && j.Step.Checkpoint != nil {
		return j.Step.Checkpoint.Unsaved
	}
	return c.Checkpoint.Unsaved
}

// firstRepo returns the first repository of a job's workspace, or "" if it has none.
func firstRepo(j *job.Job, c *job.Conversation) string {
	sources := slices.Concat(c.Workspace.Repos(), j.Request.Repos())
	if len(sources) == 0 {
		return ""
	}
	return repo.Canonical(sources[0].Repo)
}

// callersToPromote returns the callers for whom a commit has parked a job or freed a slot.
// Both commits look for a free slot afterwards, so if they race, at least one sees the other.
func callersToPromote(t *txn) map[string]bool {
	callers := map[string]bool{}
	for _, e := range t.jobs {
		if e.after == nil {
			continue
		}
		isParked := e.after.State == job.Parked && e.changed()
		freedSlot := holdsSlot(e.before) && !holdsSlot(e.after)
		if isParked || freedSlot {
			callers[e.after.Conversation.Caller] = true
		}
	}
	return callers
}

// promote dispatches the parked jobs under one caller's prefix, oldest first, until the caller has no free slot.
func (b *Broker) promote(ctx context.Context, prefix string) error {
	from := prefix
	for {
		keys, err := b.store.Keys(ctx, from, store.End(prefix), 1)
		if err != nil || len(keys) == 0 {
			return err
		}
		stillParked, err := b.promoteJob(ctx, lastPart(keys[0]))
		if err != nil || stillParked {
			return err
		}
		from = store.After(keys[0])
	}
}

func (b *Broker) promoteJob(ctx context.Context, id string) (stillParked bool, err error) {
	committed, err := b.transact(ctx, nil, func(t *txn) error {
		stillParked = false
		if j := t.job(id); j != nil && j.State == job.Parked {
			t.dispatch(j)
			stillParked = j.State == job.Parked
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	b.publish(ctx, committed)
	return stillParked, nil
}
