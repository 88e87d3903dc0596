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
	pacer     *pacer
}

// NewKeeper returns a keeper that has its checkouts in dir, and that works in the lulls between jobs.
func NewKeeper(dir string, blobs blob.Store, lull Lull) *Keeper {
	pacer := newPacer(lull)
	return &Keeper{blobs: pacedStore{Store: blobs, pacer: pacer}, checkouts: newCheckouts(dir), pacer: pacer}
}

// Checkouts returns what the keeper has on disk.
func (k *Keeper) Checkouts() *Checkouts { return k.checkouts }

// Pending is the bases of one workspace, while they are found or stored in the background.
type Pending struct {
	pacer  *pacer
	cancel context.CancelFunc
	// awaited is closed by Wait.
	awaited chan struct{}
	// bases and err may be read once done is closed.
	done  chan struct{}
	bases []job.Base
	err   error
}

// Start begins to hold the base of each checkout, and to store those that nobody has stored yet. It reads nothing from the
// checkouts' folders. The caller must close the result.
func (k *Keeper) Start(ctx context.Context, registry Registry, remotes Remotes, wanted []git.Checkout) *Pending {
	ctx, cancel := context.WithCancel(ctx)
	p := &Pending{pacer: k.pacer, cancel: cancel, awaited: make(chan struct{}), done: make(chan struct{})}
	s := storer{registry: registry, remotes: remotes, blobs: k.blobs, pacer: k.pacer}
	go func() {
		defer close(p.done)
		p.err = panics.Catch(func() (err error) {
			p.bases, err = k.holdAll(ctx, s, wanted)
			// What failed early in a long turn may well work at its end.
			if err != nil && p.becomesAwaited(ctx) {
				p.bases, err = k.holdAll(ctx, s, wanted)
			}
			return err
		})
	}()
	return p
}

func (k *Keeper) holdAll(ctx context.Context, s storer, wanted []git.Checkout) ([]job.Base, error) {
	var held []job.Base
	for _, checkout := range wanted {
		base, err := k.hold(ctx, s, checkout)
		if err != nil {
			return nil, fmt.Errorf("the files of %s could not be stored: %w", checkout.Head.Address, err)
		}
		held = append(held, base)
	}
	return held, nil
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
	return s.store(ctx, own, wanted)
}

// becomesAwaited waits for the call of Wait. It reports false if that has come already, or if ctx ends first.
func (p *Pending) becomesAwaited(ctx context.Context) bool {
	if isClosed(p.awaited) {
		return false
	}
	select {
	case <-p.awaited:
		return true
	case <-ctx.Done():
		return false
	}
}

// Wait returns a base for each checkout, in order. Meanwhile, the storing gives way to nobody. It may be called only once.
//
// A base has its checkout's commit, but may have another key: a submodule that could not be fetched for one may be in the other.
func (p *Pending) Wait(ctx context.Context) ([]job.Base, error) {
	close(p.awaited)
	if isClosed(p.done) {
		return p.bases, p.err
	}
	done := p.pacer.hurry()
	defer done()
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

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
