package workspace

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

// FinalTree returns git's tree for a private workspace as its last turn left it, and the scan that holds the tree's files.
// It is what a push sends, and it fails unless that is what the last turn's diff showed.
func (w *Workspace) FinalTree(ctx context.Context, j Job, checkpoint job.Checkpoint) (string, *git.Scan, error) {
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return "", nil, err
	}
	if err := ignoreEarlierSetupOutput(ctx, j, tracker, checkpoint); err != nil {
		return "", nil, err
	}
	gitScan := tracker.Shadow.Scan()
	tree, err := tracker.Final(ctx, j.diffOptions(checkpoint), gitScan, checkpoint.Tree)
	return tree, gitScan, err
}
