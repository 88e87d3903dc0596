package workspace

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// Job is what a workspace needs to know of the job that is using it.
type Job struct {
	// Key has the job's settings and permission.
	Key launcher.Key
	// Sources are the repositories that the workspace comes from, if any.
	Sources []job.Source
	// Policy says which of the user's directories the job may copy, or apply changes to.
	Policy Policy
	// Remotes reaches repositories with the rights of the job's caller.
	Remotes git.Remotes
	// Timeout bounds a clone, and a set-up command.
	Timeout time.Duration
	Writers *Writers
	// Setups shares the output of set-up commands between workspaces. If it is nil, nothing is shared.
	Setups *Setups
	// Bases stores the bases of a conversation, and Registry holds them for this job. Preparing needs neither.
	Bases    *bases.Keeper
	Registry bases.Registry
	// OneShot says that the workspace ends with the job, so its bases are stored only once a step needs them.
	OneShot bool
	// MayApproveEdits says that the caller may let single calls write, whatever the key's permission.
	MayApproveEdits bool
	// Resumes is the step that an interrupted turn goes on from. It is nil for a turn that begins.
	Resumes *job.Step
	// isStep says that the save at hand is of a turn that goes on.
	isStep bool
	// Note adds a sentence to the job's result.
	Note func(sentence string)
}

func (j Job) settings() *config.Settings { return j.Key.Launcher.Settings }

func (j Job) notef(format string, args ...any) { j.Note(fmt.Sprintf(format, args...)) }

// forStep returns the job as a step's save sees it. What there is to say is said when the turn ends.
func (j Job) forStep() Job {
	j.isStep = true
	j.Note = func(string) {}
	return j
}

// canChangeFiles is false for a one-shot job that only reads, and so has no earlier changes to lose.
func (j Job) canChangeFiles() bool { return !j.OneShot || j.MayWrite() }

// MayWrite reports whether this job itself may change files.
func (j Job) MayWrite() bool { return j.Key.Permission != job.Read || j.MayApproveEdits }

// startStep starts the span and the time limit of a step that may take long. End takes the step's error.
func (j Job) startStep(ctx context.Context, name string) (_ context.Context, end func(error)) {
	ctx, span := telemetry.Start(ctx, name, trace.SpanKindInternal)
	ctx, cancel := j.withTimeout(ctx)
	return ctx, func(err error) {
		cancel()
		telemetry.End(span, err)
	}
}

func (j Job) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, j.Timeout, errors.New("it took too long (SHIM_JOB_TIMEOUT_S)"))
}
