package bases

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/git"
)

// maxChainLength bounds the bases that go on from one another. Each adds a pack that every reader has to open,
// and a git pack that a restore without the remote has to link. The next one is stored whole.
const maxChainLength = 64

// storer stores bases for one job.
type storer struct {
	registry Registry
	remotes  Remotes
	blobs    blob.Store
	pacer    *pacer
}

// store brings the keeper's checkout to the one that is wanted, and stores and publishes it.
func (s storer) store(ctx context.Context, own *pristine, wanted git.Checkout) (_ job.Base, err error) {
	ctx, span := telemetry.Start(ctx, "store base", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	s.pacer.pause(ctx)
	if err := own.moveTo(ctx, s.remotes, wanted); err != nil {
		return job.Base{}, err
	}
	if own.checkout.Head.Commit != wanted.Head.Commit {
		return job.Base{}, fmt.Errorf("neither it nor this worker has the commit %s any more", wanted.Head.Commit)
	}
	earlier, err := s.holdEarlier(ctx, own.checkout)
	if err != nil {
		return job.Base{}, err
	}
	base, err := s.write(ctx, own, earlier)
	if errors.Is(err, blob.ErrDamaged) && earlier.IsStored() {
		if err := s.registry.WithdrawBase(ctx, earlier); err != nil {
			return job.Base{}, err
		}
		base, err = s.write(ctx, own, job.Base{})
	}
	if err != nil {
		return job.Base{}, err
	}
	return s.registry.AddBase(ctx, base, own.checkout.Lineage)
}

// holdEarlier returns the base to go on from, or the zero base if the checkout has to be stored whole.
func (s storer) holdEarlier(ctx context.Context, checkout git.Checkout) (job.Base, error) {
	earlier, found, err := s.registry.HoldLatestBase(ctx, checkout.StartsFrom)
	if err != nil || !found || !mayGoOnFrom(earlier, Describe(checkout)) {
		return job.Base{}, err
	}
	return earlier, nil
}

// mayGoOnFrom reports whether next may be stored as its difference from earlier. Whoever may read next then gets the git
// objects of earlier too, so earlier must need no right that next does not.
func mayGoOnFrom(earlier, next job.Base) bool {
	needsOtherRepository := slices.ContainsFunc(earlier.Submodules, func(address string) bool {
		return !slices.Contains(next.Submodules, address)
	})
	needsCredentials := earlier.Credentials && !next.Credentials
	isLong := earlier.Objects.Packs >= maxChainLength
	return !needsOtherRepository && !needsCredentials && !isLong
}

// write stores both chains of a checkout's base under a new owner. earlier may be the zero base.
func (s storer) write(ctx context.Context, own *pristine, earlier job.Base) (job.Base, error) {
	owner, err := s.registry.NewBaseOwner(ctx)
	if err != nil {
		return job.Base{}, err
	}
	s.pacer.pause(ctx)
	own.files.Blobs = s.blobs
	own.files.Owner = owner
	files, err := own.files.SaveBase(ctx, earlier.Files)
	if err != nil {
		return job.Base{}, err
	}
	if files.NewChain {
		earlier = job.Base{} // The objects begin anew with the files, so that the earlier bases can be deleted.
	}
	s.pacer.pause(ctx)
	objects, err := s.writeObjects(ctx, own, earlier, owner)
	if err != nil {
		return job.Base{}, err
	}
	trace.SpanFromContext(ctx).SetAttributes(attribute.Int64("agentshim.base.bytes", files.Bytes+objects.Bytes))

	base := Describe(own.checkout)
	base.Files = files.Chain
	base.Objects = objects.Chain
	base.Owners = append(slices.Clone(earlier.Owners), owner)
	return base, nil
}

func (s storer) writeObjects(ctx context.Context, own *pristine, earlier job.Base, owner string) (snapshot.Saved, error) {
	dir := own.objectsDir()
	if err := errors.Join(disk.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return snapshot.Saved{}, err
	}
	defer func() { _ = disk.RemoveAll(dir) }() // What stays is deleted the next time.
	var since *job.Base
	if earlier.IsStored() {
		since = &earlier
	}
	if err := s.remotes.WriteObjects(ctx, own.checkout, since, dir); err != nil {
		return snapshot.Saved{}, err
	}
	tree := &snapshot.Tree{Blobs: s.blobs, Owner: owner, Anchor: dir, Dir: "."}
	return tree.Append(ctx, earlier.Objects)
}
