package workspace

import (
	"context"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
)

// ignoreSetupOutput has git ignore every untracked file that is not among the agent's, and reports whether there was any.
func ignoreSetupOutput(ctx context.Context, j Job, view *shadow.Shadow, agentsFiles map[string]bool) (bool, error) {
	ignored, err := view.IgnoreUntracked(ctx, agentsFiles)
	if err != nil {
		return false, unreadableAroundSetup(err)
	}
	if len(ignored) > 0 {
		j.notef("The set-up command made %q, which the repository does not ignore. "+
			".git/info/exclude now keeps that out of diffs and pushes.", firstN(ignored, maxPathsInNote))
	}
	return len(ignored) > 0, nil
}

// ignoreEarlierSetupOutput is ignoreSetupOutput for a workspace that was stored with its set-up output not yet ignored.
// Its change sets have format 1, and name every file that the agent made.
func ignoreEarlierSetupOutput(ctx context.Context, j Job, tracker *changes.Tracker, checkpoint job.Checkpoint) error {
	if checkpoint.SetUpIgnored || checkpoint.BaseCommit == "" || !j.hasSetup() {
		return nil
	}
	set, err := diff.Load(ctx, tracker.Blobs, checkpoint.Changes.Head)
	if err != nil {
		return job.AsError(err, job.StoreError)
	}
	agentsFiles, err := set.ChangedPaths(ctx, tracker.Blobs)
	if err != nil {
		return job.AsError(err, job.StoreError)
	}
	_, err = ignoreSetupOutput(ctx, j, tracker.Shadow, agentsFiles)
	return err
}

// beginAfterSetup has the first turn's changes measured from what the set-up has left in the checkouts.
// It reports whether that differs from their commits.
func beginAfterSetup(ctx context.Context, j Job, tracker *changes.Tracker) (bool, error) {
	if err := tracker.Begin(ctx, j.diffOptions(), ""); err != nil {
		return false, unreadableAroundSetup(err)
	}
	base, err := tracker.Shadow.Base(ctx)
	if err != nil {
		return false, unreadableAroundSetup(err)
	}
	edited, err := tracker.Shadow.Compare(ctx, base, tracker.Tree())
	if err != nil {
		return false, unreadableAroundSetup(err)
	}
	if len(edited) > 0 {
		j.notef("The set-up command changed %q, which git tracks, so a push includes that.", diff.Paths(firstN(edited, maxPathsInNote)))
	}
	return len(edited) > 0, nil
}

func unreadableAroundSetup(cause error) error {
	return job.Errorf(job.WorkspaceError, "git cannot read the workspace around the repository's set-up command: %v", cause)
}
