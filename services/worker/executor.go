package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/run"
)

// These two fit the 20 s that Compose leaves a worker after its drain.
const (
	// saveGrace is how long a worker that has stopped its jobs goes on saving them. What is not stored by then stays on its disk.
	saveGrace = 12 * time.Second
	// commitGrace is how long it then tries to report them.
	commitGrace = 6 * time.Second
)

// maxOutage is how long a job waits for the blobs to be within reach again. Its reads and writes then fail until they are.
const maxOutage = 10 * time.Minute

// executor takes a job from its claim to its commit. It is safe for concurrent use.
type executor struct {
	agent   string
	host    *run.Host
	shares  *shares
	metrics *telemetry.Metrics
	logs    *eventLogs
	// draining is closed when the worker takes no more jobs.
	draining chan struct{}
}

// execute claims a job, runs it and commits its outcome. ctx ends only when a drain has run out of time.
func (x *executor) execute(ctx context.Context, work bus.Work, slot slot) {
	x.host.Lull.Begin()
	defer x.host.Lull.End()
	claimedAt := time.Now()
	claim, err := x.shares.Claim(ctx, work, func(offer *broker.Offer) bool { return run.IsWarm(x.host, &offer.Job, &offer.Conversation) })
	if errors.Is(err, broker.ErrOverShare) {
		x.putBack(ctx, work, slot)
		return
	}
	if err != nil {
		if !errors.Is(err, broker.ErrFenced) {
			slog.Warn("cannot claim a job; it will be offered again", "job_id", work.JobID, "error", err)
		}
		return
	}
	if claim.Job.IsInterrupted() {
		x.metrics.Resumed(x.agent, claim.Job.Resumption.Cause)
	}
	parent := work.Trace
	if parent == nil { // The job was chosen from the store, ahead of its message.
		parent = claim.Job.Trace
	}
	ctx, span := traceDelivery(telemetry.Extract(ctx, parent), &claim.Job, claimedAt)
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	patience := blob.NewPatience(min(maxOutage, x.host.Settings.PauseTime.Duration), running.Done())
	closing, cancel := outlast(patience.In(ctx), saveGrace)
	defer cancel()
	log, closeLog := x.logs.open(work.JobID)
	defer closeLog()

	lease := startLease(closing, claim, claimedAt, slot, stop)
	if !claim.Job.Request.Kind.UsesModel() {
		lease.stopOnLapse() // It has no gate, and another worker would do all of it again.
	}
	report := run.Run(patience.In(running), x.host, &run.Job{
		Record:       &claim.Job,
		Conversation: &claim.Conversation,
		Claim:        leasedClaim{Claim: claim, lease: lease},
		Events:       log,
		Mail:         slot.mail,
		Stop:         stop,
		Closing:      closing,
		Draining:     x.draining,
	})

	// The commit sends the conversation's next job here, which must find room.
	slot.free()
	committing, cancelCommit := outlast(ctx, commitGrace)
	defer cancelCommit()
	telemetry.End(span, settle(patience.In(committing), claim, report, x.secretsFor(&claim.Job)))
	slot.handOn()
	lease.end() // A long answer may have had to wait for the blobs.
	if report.PromptSent {
		if !claim.Job.IsInterrupted() {
			report.Measured.Waited = claimedAt.Sub(claim.Job.AcceptedAt)
		}
		x.metrics.Ran(x.agent, report.Measured, time.Since(claimedAt))
	}
	report.Close(committing)
}

// putBack makes a job wait whose caller has its share. If that fails, the sweeper offers the job again.
func (x *executor) putBack(ctx context.Context, work bus.Work, slot slot) {
	slot.giveUp()
	if work.Pinned {
		return
	}
	if err := x.shares.bus.Enqueue(ctx, work); err != nil {
		slog.Warn("cannot queue a job; it will be offered again", "job_id", work.JobID, "error", err)
	}
}

// secretsFor returns the secrets that a job's error may quote.
func (x *executor) secretsFor(j *job.Job) redact.Secrets {
	l, err := x.host.Launchers.For(j.Request.Client.Profile)
	if err != nil {
		return x.host.Launchers.Own().Secrets
	}
	return l.Secrets
}

// leasedClaim implements run.Claim.
type leasedClaim struct {
	*broker.Claim
	lease *lease
}

func (c leasedClaim) HoldsLease() bool { return c.lease.isHeld() }

func (c leasedClaim) AwaitLease(ctx context.Context) error { return c.lease.await(ctx) }

// outlast returns a context with the values of ctx, which ends only when grace has passed since the end of ctx.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	disarm := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lasting, func() {
		disarm()
		cancel()
	}
}

// traceDelivery records the job's wait as a span, and starts the span for the worker's part.
func traceDelivery(ctx context.Context, j *job.Job, claimedAt time.Time) (context.Context, trace.Span) {
	tracer := telemetry.Tracer()
	if !j.IsInterrupted() { // Its wait is the gap after its last worker's span.
		_, wait := tracer.Start(ctx, "queue wait", trace.WithTimestamp(j.AcceptedAt), trace.WithAttributes(telemetry.JobID(j.ID)))
		wait.End(trace.WithTimestamp(claimedAt))
	}
	agent := j.Conversation.Agent
	return tracer.Start(ctx, "process "+agent,
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithTimestamp(claimedAt),
		trace.WithAttributes(telemetry.Messaging("process", agent, j.ID)...),
	)
}
