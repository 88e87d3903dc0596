// Package run does the work of a job, between its claim and the commit of its outcome.
//
// Each job.Kind has a runner, in a file of its own: turn.go, task.go, review.go, push.go and apply.go. A runner is a short
// sequence of steps, and the steps are shared:
//
//   - open.go acquires the conversation's directory from the pool, or a prepared one, and restores it if it is behind.
//   - start.go reuses the warm CLI or starts one, and then begins the job.
//   - resume.go makes an interrupted turn start from its last step, and move.go hands a turn over.
//   - steps.go stores what package steps asks for while the turn runs.
//   - converse.go tries the prompt on each session that may accept it, and invocation.go runs the agent meanwhile.
//   - schema.go checks the answer, and package events records what the CLI emits.
//   - dialog.go connects package dialog, which passes steers, questions and approvals.
//   - verify.go runs the caller's check once the agent has answered, and spending.go keeps the limits in dollars.
//   - checkpoint.go stores the transcript and the files. Package history decides whether the conversation keeps the turn.
package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/panics"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/prepared"
	"github.com/agentshim/agentshim/services/worker/run/dialog"
	"github.com/agentshim/agentshim/services/worker/run/events"
	"github.com/agentshim/agentshim/services/worker/run/steps"
	"github.com/agentshim/agentshim/services/worker/setup"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// Host is the parts of a worker that its jobs use. It does not change, and all its parts are safe for concurrent use.
type Host struct {
	// Settings are the worker's own. A local client's are those of its launcher.
	Settings  *config.Settings
	Launchers *launcher.Registry
	Pool      *pool.Pool[*launcher.CLI]
	Spares    *pool.Spares[*launcher.CLI]
	Prepared  *prepared.Workspaces
	// Lull keeps the making of those two out of the jobs' way.
	Lull      pool.Lull
	WorkerDir *workspace.WorkerDir
	// Pod is nil unless the agents run in a container of their own.
	Pod     *container.Pod
	Limits  *limits.Guard
	Writers *workspace.Writers
	Setups  *setup.Cache
	Bases   *bases.Keeper
	Blobs   blob.Store
	// StoreID goes into the labels of directories, so that those of another store are not taken for ours.
	StoreID    string
	DiskIsFull func() bool
	// IsAlone says that the bus is embedded, so that no other process could take a job.
	IsAlone bool
}

// Job is a job that this worker has claimed.
type Job struct {
	// Record and Conversation are as they were at the claim, but that Run gives an interrupted turn the checkpoint of its step.
	Record       *job.Job
	Conversation *job.Conversation
	Claim        Claim
	Events       *events.Log
	// Mail has room for one value, and gets it when the job's inbox may have a new message.
	Mail chan struct{}
	// Stop cancels the context that the job runs in.
	Stop context.CancelCauseFunc
	// Closing is the context for the steps that must run even after the job was stopped, such as saving its work.
	Closing context.Context
	// Draining is closed when the worker takes no more jobs. It may be nil.
	Draining <-chan struct{}

	// before is the conversation's checkpoint from before the turn.
	before job.Checkpoint
	// resumes is nil unless the turn was interrupted.
	resumes *resumption
}

func (j *Job) isDraining() bool {
	select {
	case <-j.Draining:
		return true
	default:
		return false
	}
}

// step returns the step that an interrupted turn goes on from, or nil.
func (j *Job) step() *job.Step {
	if j.resumes == nil {
		return nil
	}
	return &j.resumes.step
}

// Claim is a runner's side of the worker's hold on a job. *broker.Claim documents its own methods.
type Claim interface {
	bases.Registry
	steps.Claim
	dialog.Claim
	Begin(context.Context, job.Workspace) error
	Spend(ctx context.Context, usd float64) (*job.Error, error)
	PrepareFinish(context.Context)
	Condemn(context.Context, *job.Error) error
}

// runner runs the jobs of one kind.
type runner interface {
	// isWarm reports whether the job could run at once, in a CLI that is waiting for it.
	isWarm(j *job.Job, conversation *job.Conversation) bool
	// run returns why the job failed, or nil. It adds to report as it goes, so that a failure loses nothing.
	run(ctx context.Context, j *Job, report *Report) error
}

// runnerFor returns nil for a kind that this version does not know.
func runnerFor(host *Host, kind job.Kind) runner {
	switch kind {
	case job.KindTurn:
		return turnRunner{host}
	case job.KindTask:
		return taskRunner{host}
	case job.KindReview:
		return reviewRunner{host}
	case job.KindPush:
		return pushRunner{host}
	case job.KindApply:
		return applyRunner{host}
	}
	return nil
}

// IsWarm reports whether a job needs no preparation here, so that the write that claims it can also begin it.
func IsWarm(host *Host, j *job.Job, conversation *job.Conversation) bool {
	runner := runnerFor(host, j.Request.Kind)
	return runner != nil && runner.isWarm(j, conversation)
}

// Run runs a job until it is done or ctx ends. When it returns, no command of the job's is running.
// The caller commits the report's outcome, and then closes the report.
func Run(ctx context.Context, host *Host, j *Job) *Report {
	kind := j.Record.Request.Kind
	runner := runnerFor(host, kind)
	if runner == nil {
		return &Report{Err: job.Errorf(job.AgentUnavailable, "this worker cannot run a job of the kind %q: upgrade it", kind)}
	}
	if host.DiskIsFull() {
		return &Report{Err: workspace.ErrDiskFull}
	}
	j.before = j.Conversation.Checkpoint
	report := &Report{}
	if j.Record.IsInterrupted() {
		if err := resume(ctx, host, j); err != nil {
			return &Report{Err: cmp.Or(context.Cause(ctx), err)}
		}
		report.notes = slices.Clone(j.Record.Step.Notes)
	}
	if err := checkRightToBases(host, j); err != nil {
		return &Report{Err: err}
	}
	err := panics.Catch(func() error { return runner.run(ctx, j, report) })
	switch {
	case errors.Is(err, panics.ErrPanicked):
		report.Err = job.AsError(err, job.WorkerLost)
	case err != nil && !report.PromptSent && ctx.Err() != nil:
		report.Err = context.Cause(ctx) // The step failed only because the job was stopped.
	default:
		report.Err = err
	}
	report.Outcome.Result.Notes = append(report.Outcome.Result.Notes, report.notes...)
	report.Outcome.Result.Origin = report.copied
	return report
}
