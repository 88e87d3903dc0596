package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/git"
)

// source is the repository that the context's workspace comes from, if any.
func (t *turn) source() job.Source {
	return cmp.Or(t.claim.Context.Place.Source, t.claim.Job.Request.Source)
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
	r, request := t.resident, t.claim.Job.Request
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
	if err == nil {
		err = t.setUp(ctx)
	}
	if err != nil {
		return err
	}
	t.memory.BaseCommit = clone.Commit
	t.notes = append(t.notes, clone.Skipped[:min(len(clone.Skipped), 5)]...)
	if err := t.follow(); err != nil {
		return err
	}
	if t.key.Launcher.Settings.Setup(t.source().Repo) == "" {
		t.memory.Tree = clone.Commit
	} else if err := t.setAsideSetUp(ctx); err != nil {
		return job.Errorf(job.WorkspaceError, "git cannot read what the repository's set-up command has left: %v", err)
	}
	if request.OneShot { // nothing is kept but its changes
		if request.Permission == job.Read {
			r.workspace = nil
		}
		return nil
	}
	scan, err := t.scan(ctx, r.shadow.Shadow.Look())
	if err == nil {
		defer scan.Close()
		err = t.saveWorkspace(ctx, scan)
	}
	if err != nil {
		return job.Errorf(job.StoreError, "the clone could not be stored: %v", err)
	}
	return nil
}

// setAsideSetUp keeps the new files of the set-up command out of diffs and pushes, and tells of the tracked ones that it changed.
func (t *turn) setAsideSetUp(ctx context.Context) error {
	tracker := t.resident.shadow
	made, err := tracker.Shadow.Look().IgnoreUntracked(ctx)
	if err != nil {
		return err
	}
	if len(made) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("The set-up command made %q, which the repository does not ignore. "+
			".git/info/exclude now keeps them out of diffs and pushes.", made[:min(len(made), 5)]))
	}
	if err := tracker.Begin(ctx, t.changeSource(), ""); err != nil {
		return err
	}
	edited, err := tracker.Shadow.Compare(ctx, t.memory.BaseCommit, tracker.Tree())
	if len(edited) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("The set-up command changed %q, which git tracks, so a push includes that.",
			diff.Paths(edited[:min(len(edited), 5)])))
	}
	return err
}

func (t *turn) setUp(ctx context.Context) (err error) {
	command := t.key.Launcher.Settings.Setup(t.source().Repo)
	if command == "" {
		return nil
	}
	ctx, span := telemetry.Start(ctx, "setup", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	ctx, cancel := context.WithTimeoutCause(ctx, t.worker.Settings.JobTimeout.Duration, errors.New("it took too long (SHIM_JOB_TIMEOUT_S)"))
	defer cancel()
	return t.key.Setup(ctx, t.resident.folder, command)
}
