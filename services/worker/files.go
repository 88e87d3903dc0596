package worker

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/pack"
)

// maxListed bounds the paths in a record.
const maxListed = 200

// saveFiles stores the turn's changes even if the workspace cannot be.
func (t *turn) saveFiles(ctx context.Context, changes *diff.Set, mayHaveChanged bool) (err error) {
	r, chain := t.resident, t.memory.Changes
	var scan *pack.Scan
	if t.key.Directory == "" {
		changes = &diff.Set{}
	}
	if r.workspace != nil && mayHaveChanged {
		if scan, err = r.workspace.Scan(); err != nil {
			return err
		}
		defer scan.Close()
		if *changes, err = scan.Changes(ctx, t.diffLimit()); err != nil {
			return err
		}
	}
	if changes == nil {
		return nil
	}
	paths := changes.Paths()
	if len(paths) > 0 {
		owner := broker.ChangesOwner(t.claim.Context.UID)
		if t.claim.Context.OneShot {
			owner = t.claim.Job.Nonce // they go with the job
		}
		if chain, err = changes.Append(ctx, t.worker.Bus, owner, chain); err != nil {
			return err
		}
		t.measured.CheckpointBytes += chain.Head.Size
	}
	if len(paths) > maxListed {
		t.notes = append(t.notes, fmt.Sprintf("%d files changed, of which changedFiles has the first %d.", len(paths), maxListed))
	}
	t.outcome.Result.Changes = &job.Changes{Files: paths[:min(len(paths), maxListed)], Head: chain.Head, BaseCommit: t.memory.BaseCommit}
	if scan != nil && !t.claim.Context.OneShot {
		// The chain of changes moves on only with the workspace, which the next ones are measured against.
		if err := t.saveWorkspace(ctx, scan); err != nil {
			return err
		}
	}
	t.memory.Changes = chain
	return nil
}

func (t *turn) saveWorkspace(ctx context.Context, scan *pack.Scan) error {
	saved, err := scan.Save(ctx, t.memory.Workspace)
	if err != nil {
		return err
	}
	// Nobody needs to be told of a cache that comes back by itself.
	leftOut := slices.DeleteFunc(scan.LeftOut, func(dir string) bool { return strings.Contains(path.Base(dir), "cache") })
	t.memory.Workspace, t.memory.LeftOut = saved.Chain, leftOut[:min(len(leftOut), 20)]
	t.replacing, t.measured.CheckpointBytes = append(t.replacing, saved.Replaces), t.measured.CheckpointBytes+saved.Bytes
	return nil
}

func (t *turn) diffLimit() int64 { return int64(t.key.Launcher.Settings.MaxDiffMB) << 20 }
