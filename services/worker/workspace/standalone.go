package workspace

import (
	"cmp"
	"context"

	"github.com/agentshim/agentshim/services/worker/git/shadow"
	"github.com/agentshim/agentshim/services/worker/git/standalone"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// standaloneFor returns what keeps the workspace's repositories whole without the remote's history.
func (w *Workspace) standaloneFor(j Job, checkpoint job.Checkpoint) (*standalone.Keeper, error) {
	if w.standalone != nil {
		return w.standalone, nil
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return nil, err
	}
	if w.copy != nil {
		w.standalone = standalone.NewKeeperOfCopy(tracker.Shadow, w.dir.History())
	} else {
		w.standalone = standalone.NewKeeper(tracker.Shadow, w.dir.History())
	}
	return w.standalone, nil
}

// keepStandalone copies into the workspace what its own commits borrow from the shared history, for a save to store.
func (w *Workspace) keepStandalone(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	if len(checkpoint.Bases) == 0 && w.copy == nil {
		return nil
	}
	keeper, err := w.standaloneFor(j, checkpoint)
	if err != nil {
		return err
	}
	return keeper.Keep(ctx, checkpoint.Bases)
}

// scanStandalone calls keepStandalone, and scans the workspace for a save.
func (p *privateWatch) scanStandalone(ctx context.Context, checkpoint job.Checkpoint, gitScan *shadow.Scan) (*snapshot.Scan, error) {
	w := p.workspace
	keepErr := w.keepStandalone(ctx, p.job, checkpoint)
	scan, err := scanFiles(ctx, w.files, gitScan)
	// Only a scan shows that the agent has moved or copied a repository.
	if err == nil && w.standalone != nil && w.standalone.Find(scan.Changed()) {
		scan.Close()
		keepErr = w.keepStandalone(ctx, p.job, checkpoint)
		scan, err = scanFiles(ctx, w.files, gitScan)
	}
	if keepErr != nil && ctx.Err() == nil {
		p.job.notef("If %s loses its history, a restore may lack some: %v.", cmp.Or(p.job.Key.Origin, "the remote"), keepErr)
	}
	return scan, err
}
