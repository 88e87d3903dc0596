package workspace

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/git"
)

// hasUnstoredBase reports whether the checkpoint names a base that is not in the store. None of its files is stored then.
func hasUnstoredBase(checkpoint job.Checkpoint) bool {
	return slices.ContainsFunc(checkpoint.Bases, func(mount job.Mount) bool { return !mount.Base.IsStored() })
}

// startStoringBases begins to store a conversation's bases in the background. It returns nil if there is nothing to store.
func (w *Workspace) startStoringBases(ctx context.Context, j Job, checkpoint job.Checkpoint) *bases.Pending {
	if !hasUnstoredBase(checkpoint) {
		return nil
	}
	var wanted []git.Checkout
	for _, c := range w.checkouts {
		wanted = append(wanted, c.Checkout)
	}
	if wanted == nil { // An earlier process checked them out.
		for _, mount := range checkpoint.Bases {
			wanted = append(wanted, git.Checkout{Head: bases.HeadOf(mount.Base), Key: mount.Base.Key})
		}
	}
	// A turn that is stopped still saves its work, and needs the bases for that.
	return j.Bases.Start(context.WithoutCancel(ctx), j.Registry, j.Remotes, wanted)
}

// awaitBases returns the checkpoint with its bases stored.
func awaitBases(ctx context.Context, j Job, pending *bases.Pending, checkpoint job.Checkpoint) (job.Checkpoint, error) {
	ctx, cancel := j.withTimeout(ctx)
	defer cancel()
	stored, err := pending.Wait(ctx)
	if err != nil {
		return job.Checkpoint{}, err
	}
	checkpoint.Bases = slices.Clone(checkpoint.Bases)
	for i, base := range stored {
		checkpoint.Bases[i].Base = base
	}
	return checkpoint, nil
}

// isCheckoutOf reports whether this process has checked out exactly the files of those bases here.
func (w *Workspace) isCheckoutOf(mounts []job.Mount) bool {
	return slices.EqualFunc(w.checkouts, mounts, func(c checkout, mount job.Mount) bool {
		return c.Path == mount.Path && c.Key == mount.Base.Key
	})
}

// withdrawDamaged keeps new conversations from beginning with those of the bases that cannot be read.
func (w *Workspace) withdrawDamaged(ctx context.Context, j Job, mounts []job.Mount) {
	for _, mount := range mounts {
		if errors.Is(bases.Verify(ctx, w.blobs, mount.Base), blob.ErrDamaged) {
			_ = j.Registry.WithdrawBase(ctx, mount.Base) // The next job that finds the damage tries again.
		}
	}
}
