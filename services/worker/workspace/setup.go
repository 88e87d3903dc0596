package workspace

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// Setups shares the output of set-up commands between a worker's workspaces.
type Setups struct{}

// setupState is what a workspace knows of its set-up.
type setupState struct{}

// setupCommand returns the operator's set-up command for the job's repository, or "".
func (j Job) setupCommand() string { return j.settings().Repo(j.Source().Repo).Setup }

// setUp runs the set-up command, if there is one, and keeps the files that it makes out of diffs and pushes.
func (w *Workspace) setUp(ctx context.Context, j Job, checkpoint job.Checkpoint) (err error) {
	command := j.setupCommand()
	if command == "" {
		return nil
	}
	ctx, end := j.startStep(ctx, "setup")
	defer func() { end(err) }()
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return err
	}
	agentsFiles, err := tracker.Shadow.Untracked(ctx)
	if err != nil {
		return unreadableAroundSetup(err)
	}
	commandErr := launcher.RunSetup(ctx, j.Key, w.dir.ForCLI(), command)
	// A command that has failed may have made files too.
	ignoreErr := ignoreSetupOutput(ctx, j, tracker.Shadow, agentsFiles)
	if commandErr != nil {
		return commandErr
	}
	return ignoreErr
}

// ignoreSetupOutput has git ignore every untracked file that is not among the agent's.
func ignoreSetupOutput(ctx context.Context, j Job, shadow *git.Shadow, agentsFiles map[string]bool) error {
	ignored, err := shadow.IgnoreUntracked(ctx, agentsFiles)
	if err != nil {
		return unreadableAroundSetup(err)
	}
	if len(ignored) > 0 {
		j.notef("The set-up command made %q, which the repository does not ignore. "+
			".git/info/exclude now keeps that out of diffs and pushes.", firstN(ignored, maxPathsInNote))
	}
	return nil
}

// ignoreEarlierSetupOutput is ignoreSetupOutput for a workspace that was stored with its set-up output not yet ignored.
// Its change sets have format 1, and name every file that the agent made.
func ignoreEarlierSetupOutput(ctx context.Context, j Job, tracker *changes.Tracker, checkpoint job.Checkpoint) error {
	if checkpoint.SetUpIgnored || checkpoint.BaseCommit == "" || j.setupCommand() == "" {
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
	return ignoreSetupOutput(ctx, j, tracker.Shadow, agentsFiles)
}

// beginAfterSetup has the first turn's changes measured from what the set-up command left in a new clone.
func beginAfterSetup(ctx context.Context, j Job, tracker *changes.Tracker, checkpoint job.Checkpoint) error {
	if err := tracker.Begin(ctx, j.diffOptions(checkpoint), ""); err != nil {
		return unreadableAroundSetup(err)
	}
	edited, err := tracker.Shadow.Compare(ctx, checkpoint.BaseCommit, tracker.Tree())
	if err != nil {
		return unreadableAroundSetup(err)
	}
	if len(edited) > 0 {
		j.notef("The set-up command changed %q, which git tracks, so a push includes that.", diff.Paths(firstN(edited, maxPathsInNote)))
	}
	return nil
}

func unreadableAroundSetup(cause error) error {
	return job.Errorf(job.WorkspaceError, "git cannot read the workspace around the repository's set-up command: %v", cause)
}
