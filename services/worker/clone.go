package worker

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/git"
)

// source is the repository that the context's workspace comes from, if any.
func (t *turn) source() job.Source {
	return cmp.Or(t.claim.Conversation.Workspace.Source, t.claim.Job.Request.Source)
}

func (t *turn) remotes() git.Remotes {
	return git.Remotes{
		Settings: t.key.Launcher.Settings,
		Access:   t.claim.Job.Request.Access,
		Guard:    git.SystemGuard(),
		Cache:    git.Cache(t.worker.seat.Repos()),
	}
}

// clone fills the workspace if no turn has yet, and stores it.
func (t *turn) clone(ctx context.Context) (err error) {
	r := t.resident
	request := t.claim.Job.Request
	if t.source().Repo == "" || t.memory.BaseCommit != "" {
		return nil
	}
	ctx, span := telemetry.Start(ctx, "clone", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	ctx, cancel := context.WithTimeoutCause(ctx, t.worker.Settings.JobTimeout.Duration, errors.New("it took too long (SHIM_JOB_TIMEOUT_S)"))
	defer cancel()
	if err := r.folder.Create(); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	clone, err := t.remotes().Clone(ctx, t.source(), r.folder.Work())
	if err != nil {
		return err
	}
	t.memory.BaseCommit = clone.Commit
	t.memory.Tree = clone.Commit
	t.memory.SetUpIgnored = true
	t.notes = append(t.notes, clone.Skipped[:min(len(clone.Skipped), 5)]...)
	if err := t.follow(); err != nil {
		return err
	}
	if err := t.setUpClone(ctx); err != nil {
		return err
	}
	if request.Kind.IsOneShot() { // nothing is kept but its changes
		if request.Permission == job.Read {
			r.workspace = nil
		}
		return nil
	}
	scan, err := t.scan(ctx, r.tracker.Shadow.Look())
	if err == nil {
		defer scan.Close()
		err = t.saveWorkspace(ctx, scan)
	}
	if err != nil {
		return job.Errorf(job.StoreError, "the clone could not be stored: %v", err)
	}
	return nil
}
