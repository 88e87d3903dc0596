package workspace

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

// standaloneFor returns what keeps the workspace's repositories whole without the remote's history.
func (w *Workspace) standaloneFor(j Job, checkpoint job.Checkpoint) (*git.Standalone, error) {
	if w.standalone != nil {
		return w.standalone, nil
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return nil, err
	}
	w.standalone = git.NewStandalone(tracker.Shadow, w.dir.History())
	return w.standalone, nil
}

// keepStandalone copies into the workspace what its own commits borrow from the shared history, for a save to store.
func (w *Workspace) keepStandalone(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	if len(checkpoint.Bases) == 0 {
		return nil
	}
	standalone, err := w.standaloneFor(j, checkpoint)
	if err != nil {
		return err
	}
	return standalone.Keep(ctx, checkpoint.Bases)
}
