package bases

import (
	"context"
	"fmt"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// Registry finds and publishes bases for one job, and holds them until that has ended. *broker.Claim documents the methods.
type Registry interface {
	HoldBase(ctx context.Context, key string) (job.Base, bool, error)
	HoldLatestBase(ctx context.Context, lineage string) (job.Base, bool, error)
	NewBaseOwner(ctx context.Context) (string, error)
	AddBase(ctx context.Context, base job.Base, lineage string) (job.Base, error)
	WithdrawBase(ctx context.Context, base job.Base) error
}

// Remotes checks repositories out with the rights of one job's caller. git.Remotes documents the methods.
type Remotes interface {
	CheckOut(context.Context, git.Head, git.Place) (git.Checkout, error)
	Move(context.Context, git.Checkout, git.Head, git.Place) (git.Checkout, []string, error)
	WriteObjects(ctx context.Context, checkout git.Checkout, since *job.Base, dir string) error
}

// Keeper stores bases for one worker. It is safe for concurrent use.
type Keeper struct {
	blobs     blob.Store
	checkouts *Checkouts
	traffic   traffic
}

// NewKeeper returns a keeper that has its checkouts in dir.
func NewKeeper(dir string, blobs blob.Store) *Keeper {
	return &Keeper{blobs: blobs, checkouts: newCheckouts(dir)}
}

// Checkouts returns what the keeper has on disk.
func (k *Keeper) Checkouts() *Checkouts { return k.checkouts }

// GiveWay pauses all storing for a moment, to leave the cores to a job that is on its way to the model.
func (k *Keeper) GiveWay() { k.traffic.announce() }

// Pending is the bases of one workspace, while they are found or stored in the background.
type Pending struct {
	pacer  *pacer
	cancel context.CancelFunc
	// bases and err may be read once done is closed.
	done  chan struct{}
	bases []job.Base
	err   error
}

// Start begins to hold the base of each checkout, and to store those that nobody has stored yet. It reads nothing from the
// checkouts' folders. The caller must close the result.
func (k *Keeper) Start(ctx context.Context, registry Registry, remotes Remotes, wanted []git.Checkout) *Pending {
	ctx, cancel := context.WithCancel(ctx)
	p := &Pending{pacer: newPacer(&k.traffic), cancel: cancel, done: make(chan struct{})}
	s := storer{registry: registry, remotes: remotes, blobs: pacedStore{Store: k.blobs, pacer: p.pacer}, pacer: p.pacer}
	go func() {
		defer close(p.done)
		p.err = panics.Catch(func() error {
			for _, checkout := range wanted {
				base, err := k.hold(ctx, s, checkout)
				if err != nil {
					return fmt.Errorf("the files of %s could not be stored: %w", checkout.Head.Address, err)
				}
				p.bases = append(p.bases, base)
			}
			return nil
		})
	}()
	return p
}

func (k *Keeper) hold(ctx context.Context, s storer, wanted git.Checkout) (job.Base, error) {
	if base, found, err := s.registry.HoldBase(ctx, wanted.Key); found || err != nil {
		return base, err
	}
	own, err := k.checkouts.acquire(ctx, wanted)
	if err != nil {
		return job.Base{}, err
	}
	defer k.checkouts.release(own)
	// The job that had the checkout until now may have stored this very base.
	if base, found, err := s.registry.HoldBase(ctx, wanted.Key); found || err != nil {
		return base, err
	}
	return s.store(ctx, own, wanted.Head)
}

// Wait returns a base for each checkout, in order. From now on, the storing gives way to nobody.
//
// A base has its checkout's commit, but may have another key: a submodule that could not be fetched for one may be in the other.
func (p *Pending) Wait(ctx context.Context) ([]job.Base, error) {
	p.pacer.hurry()
	select {
	case <-p.done:
		return p.bases, p.err
	case <-ctx.Done():
		return nil, fmt.Errorf("the repository's files were still being stored: %w", context.Cause(ctx))
	}
}

// Close stops what is still going on, and waits for that. It may be called again.
func (p *Pending) Close() {
	p.cancel()
	<-p.done
}
