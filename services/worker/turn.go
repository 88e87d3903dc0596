package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// stoppingGrace is how long a worker that is shutting down tries to save and report a turn.
const stoppingGrace = 8 * time.Second

// turn is one claimed job on its way through this worker.
type turn struct {
	worker  *Worker
	claim   *broker.Claim
	journal *journal
	// stop ends the turn early, with a cause.
	stop context.CancelCauseFunc
	key  launcher.Key
	// resident is set while the turn has the context's folder.
	resident *resident
	// memory is the context's, as this turn will leave it.
	memory job.Checkpoint
	// beforeStart is set if the turn has started a CLI, and is the transcript that this was given.
	beforeStart fileSizes
	// resumedSetAside says that the turn's first CLI knows the turn that was set aside.
	resumedSetAside bool
	// notes are for the caller.
	notes []string
	// leaseEnd is when the lease runs out, unless it is renewed.
	leaseEnd   atomic.Pointer[time.Time]
	calledTool atomic.Bool
	// sent says that the prompt may have reached the CLI.
	sent     bool
	outcome  broker.Outcome
	measured telemetry.Turn
	// replacing are the first blobs of the chains that this turn has started afresh.
	replacing []*blob.Ref
}

// runJob claims a job, runs it and commits its outcome.
func (w *Worker) runJob(work bus.Work, poke <-chan struct{}, makeRoom func()) {
	claimedAt := time.Now()
	claim, err := w.claim(work)
	if err != nil {
		if !errors.Is(err, broker.ErrFenced) {
			slog.Warn("cannot claim a job; it will be offered again", "job_id", work.JobID, "error", err)
		}
		return
	}
	ctx, span := traceDelivery(telemetry.Extract(w.turns, work.Trace), &claim.Job, claimedAt)
	// Saving and reporting outlast whatever stops the turn.
	closing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(w.turns, func() { time.AfterFunc(stoppingGrace, cancel) })()

	journal, closeJournal := w.openJournal(work.JobID)
	defer closeJournal()
	t := &turn{worker: w, claim: claim, journal: journal, memory: claim.Conversation.Checkpoint}
	ctx, t.stop = context.WithCancelCause(ctx)
	defer t.stop(nil)
	endLease := t.keepLease(closing, claimedAt, poke)
	failure := t.run(ctx, closing)
	endLease()
	if t.resident != nil && claim.Conversation.OneShot && bool(w.Settings.OneContext) {
		t.resident.close() // before the next context may start
	}
	makeRoom()
	telemetry.End(span, t.report(closing, failure))
	t.measured.Waited = claimedAt.Sub(claim.Job.AcceptedAt)
	if t.sent {
		w.Metrics.Ran(w.about.Name, t.measured, time.Since(claimedAt))
	}
	if t.resident != nil && claim.Conversation.OneShot {
		w.evict(t.resident) // only now, so that the answer does not wait for the CLI's end
		if t.memory.Files.Head != nil {
			_ = w.Blobs.Delete(closing, broker.WorkspaceOwner(claim.Conversation.UID)) // or the sweeper will
		}
	}
}

func (w *Worker) claim(work bus.Work) (*broker.Claim, error) {
	offer, err := w.Broker.Inspect(w.turns, work)
	if err != nil {
		return nil, err
	}
	return offer.Claim(w.turns, w.seat.ID, w.isWarm(&offer.Job, &offer.Conversation))
}

// traceDelivery records the job's wait, and starts the span for the worker's part.
func traceDelivery(ctx context.Context, j *job.Job, claimedAt time.Time) (context.Context, trace.Span) {
	_, wait := telemetry.Tracer().Start(ctx, "queue wait", trace.WithTimestamp(j.AcceptedAt), trace.WithAttributes(telemetry.JobID(j.ID)))
	wait.End(trace.WithTimestamp(claimedAt))
	return telemetry.Tracer().Start(ctx, "process "+j.Conversation.Agent, trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithTimestamp(claimedAt), trace.WithAttributes(telemetry.Messaging("process", j.Conversation.Agent, j.ID)...))
}

// keyFor works out which process a job needs.
func (w *Worker) keyFor(j *job.Job, c *job.Conversation) (launcher.Key, error) {
	client := j.Request.Client
	l, err := w.launcherFor(client.Profile)
	if err != nil {
		return launcher.Key{}, err
	}
	if j.Request.NeedsIsolation && l.Settings.Isolation != config.IsolateContext {
		return launcher.Key{}, job.Errorf(job.AgentUnavailable, "this worker runs as one person, and serves no other: "+
			"start it with SHIM_ISOLATION=context")
	}
	dir, err := l.Policy(client.Folder).Choose(j.Request, c.Workspace)
	return l.KeyFor(j.Request, dir, cmp.Or(c.Workspace.Source, j.Request.Source).Repo), err
}

func (w *Worker) isWarm(j *job.Job, c *job.Conversation) bool {
	key, err := w.keyFor(j, c)
	return err == nil && j.Request.Kind != job.KindPush && w.pool.isWarm(c.Workspace.Folder, c.Checkpoint.Revision, key)
}

// run does all between the claim and the commit, and returns what made the turn fail.
func (t *turn) run(ctx, closing context.Context) error {
	failure := recovered(func() error { return t.work(ctx, closing) })
	if errors.Is(failure, errPanicked) {
		failure = job.AsError(failure, job.WorkerLost)
		if t.resident != nil {
			t.resident.close()
			t.resident.revision = ""
		}
	}
	if t.resident != nil && !t.claim.Conversation.OneShot {
		t.worker.pool.release(t.resident)
	}
	t.outcome.Result.Notes = append(t.outcome.Result.Notes, t.notes...)
	return failure
}

func (t *turn) work(ctx, closing context.Context) error {
	if t.worker.isFull() {
		return errDiskFull
	}
	if t.claim.Job.Request.Kind == job.KindPush {
		return t.push(ctx)
	}
	prompt, err := t.claim.Job.Request.Prompt.ReadText(ctx, t.worker.Blobs)
	if err != nil {
		return job.AsError(cmp.Or(context.Cause(ctx), err), job.StoreError)
	}
	if err := t.prepare(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if t.claim.Job.Request.Kind == job.KindReview {
		prompt, err = t.withChanges(ctx, prompt)
		if prompt == "" {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	endWatch := t.watchFolder(ctx)
	// A process that was paused gets here before its timers have fired.
	if time.Now().After(*t.leaseEnd.Load()) {
		t.stop(errLeaseLapsed)
	}
	if ctx.Err() != nil {
		endWatch(closing, false)
		return context.Cause(ctx)
	}
	t.sent = true
	e := t.converse(ctx, closing, prompt)
	t.claim.PrepareFinish(closing)
	t.outcome.Result.Error = t.checkpoint(closing, endWatch(closing, e.ranTools), e)
	failure := job.AsError(e.err, job.CLIError)
	if ctx.Err() == nil && failure != nil && failure.Code == job.CLIError {
		return withBlame(failure, t.key.Launcher.BlameVersion(ctx, ""))
	}
	return e.err
}

// withBlame adds a likely cause to an error, which may be as long as an error can be already.
func withBlame(failure *job.Error, blame string) *job.Error {
	return &job.Error{Code: failure.Code, Detail: failure.Detail + blame}
}

// report commits the outcome, or gives back a job that another worker can still run.
func (t *turn) report(ctx context.Context, failure error) error {
	log := slog.With("job_id", t.claim.Job.ID, "agent", t.worker.about.Name, "caller", t.claim.Job.Conversation.Caller)
	if !t.sent && (errors.Is(failure, errStopping) || errors.Is(failure, errLeaseLapsed)) {
		if err := t.claim.Release(ctx); err != nil {
			log.WarnContext(ctx, "cannot give a job back; its lease will run out", "error", err)
		}
		return failure
	}
	t.outcome.State = job.Completed
	if cause := job.AsError(failure, job.CLIError); cause != nil {
		cause = &job.Error{Code: cause.Code, Detail: cmp.Or(t.key.Launcher, t.worker.launcher).Secrets.String(cause.Detail)}
		if unsaved := t.outcome.Result.Error; unsaved != nil {
			t.outcome.Result.Notes = append(t.outcome.Result.Notes, unsaved.Detail)
		}
		t.outcome.State = job.Failed
		t.outcome.Result.Error = cause
		if cause.Code == job.Timeout {
			t.outcome.State = job.TimedOut
		}
	}
	if err := t.claim.Finish(ctx, t.outcome); err != nil {
		log.WarnContext(ctx, "the turn's outcome was not committed", "error", err)
		return err
	}
	t.deleteReplacedPacks(ctx)
	log = log.With("state", t.outcome.State, "duration", time.Since(t.claim.Job.AcceptedAt).Round(time.Millisecond))
	if cause := t.outcome.Result.Error; cause != nil {
		log.InfoContext(ctx, "turn ended", "error", cause.Code) // the detail may quote the prompt
		return cause
	}
	log.InfoContext(ctx, "turn ended")
	return nil
}
