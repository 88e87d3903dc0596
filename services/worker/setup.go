package worker

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

func (t *turn) setUpCommand() string { return t.key.Launcher.Settings.Setup(t.source().Repo) }

// setUpClone sets a new clone up, and measures the first turn from what that leaves.
func (t *turn) setUpClone(ctx context.Context) error {
	if t.setUpCommand() == "" {
		return nil
	}
	t.memory.Tree = ""
	if err := t.setUp(ctx); err != nil {
		return err
	}
	tracker := t.resident.tracker
	if err := tracker.Begin(ctx, t.changeSource(), ""); err != nil {
		return unreadableAfterSetUp(err)
	}
	edited, err := tracker.Shadow.Compare(ctx, t.memory.BaseCommit, tracker.Tree())
	if err != nil {
		return unreadableAfterSetUp(err)
	}
	if len(edited) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("The set-up command changed %q, which git tracks, so a push includes that.",
			diff.Paths(edited[:min(len(edited), 5)])))
	}
	return nil
}

func unreadableAfterSetUp(cause error) error {
	return job.Errorf(job.WorkspaceError, "git cannot read the workspace around the repository's set-up command: %v", cause)
}

// setUp runs the repository's set-up command, and keeps the files that it makes out of diffs and pushes.
func (t *turn) setUp(ctx context.Context) (err error) {
	command := t.setUpCommand()
	if command == "" {
		return nil
	}
	ctx, span := telemetry.Start(ctx, "setup", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	ctx, cancel := context.WithTimeoutCause(ctx, t.worker.Settings.JobTimeout.Duration, errors.New("it took too long (SHIM_JOB_TIMEOUT_S)"))
	defer cancel()
	if err := t.follow(); err != nil {
		return err
	}
	shadow := t.resident.tracker.Shadow
	before, err := shadow.Untracked(ctx)
	if err != nil {
		return unreadableAfterSetUp(err)
	}
	failure := t.key.Setup(ctx, t.resident.folder, command)
	if err := t.ignoreSetUpOutput(ctx, before); failure == nil {
		return err
	}
	return failure
}

// ignoreSetUpOutput takes each untracked file for the set-up command's, but for the agent's.
func (t *turn) ignoreSetUpOutput(ctx context.Context, agents map[string]bool) error {
	made, err := t.resident.tracker.Shadow.IgnoreUntracked(ctx, agents)
	if err != nil {
		return unreadableAfterSetUp(err)
	}
	if len(made) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("The set-up command made %q, which the repository does not ignore. "+
			".git/info/exclude now keeps that out of diffs and pushes.", made[:min(len(made), 5)]))
	}
	return nil
}

// ignoreEarlierSetUpOutput does that for a workspace whose change sets have format 1. Those name all that the agent made.
func (t *turn) ignoreEarlierSetUpOutput(ctx context.Context) error {
	if t.memory.SetUpIgnored || t.memory.BaseCommit == "" || t.setUpCommand() == "" {
		return nil
	}
	set, err := diff.Load(ctx, t.worker.Blobs, t.memory.Changes.Head)
	if err != nil {
		return job.AsError(err, job.StoreError)
	}
	agents, err := set.ChangedPaths(ctx, t.worker.Blobs)
	if err != nil {
		return job.AsError(err, job.StoreError)
	}
	return t.ignoreSetUpOutput(ctx, agents)
}
