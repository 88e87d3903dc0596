package broker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// This file has what a worker does with bases. Its methods may be called at the same time as any other of the claim.
// Each base that they return is held until the job ends. From then on, the conversation holds those that its checkpoint has.

var errNotOurBase = errors.New("a new base must name the owner that this job was given for it, after that of any base that it goes on from")

// HoldBase finds the base with that key, if it is shared or the caller's own.
func (c *Claim) HoldBase(ctx context.Context, key string) (base job.Base, found bool, err error) {
	return c.holdFound(ctx, func(t *txn) *baseRecord { return t.findBase(c.Job.Conversation.Caller, key) })
}

// HoldLatestBase finds the newest base of a lineage, for another to go on from.
func (c *Claim) HoldLatestBase(ctx context.Context, lineage string) (base job.Base, found bool, err error) {
	return c.holdFound(ctx, func(t *txn) *baseRecord { return t.linkedBase(lineageKey(lineage)) })
}

func (c *Claim) holdFound(ctx context.Context, find func(*txn) *baseRecord) (job.Base, bool, error) {
	var found *baseRecord
	err := c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		found = find(t)
		if found != nil {
			t.holdBase(j, found)
		}
		return nil
	})
	if err != nil || found == nil {
		return job.Base{}, false, err
	}
	return found.Base, true, nil
}

// NewBaseOwner returns the owner to store a new base's blobs under. Unless AddBase follows, they are deleted when the job ends.
func (c *Claim) NewBaseOwner(ctx context.Context) (string, error) {
	owner := baseOwnerPrefix + job.NewToken()
	err := c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		if t.base(owner) == nil {
			t.setBase(owner, &baseRecord{Owner: owner, Caller: j.Conversation.Caller})
		}
		t.holdBase(j, t.base(owner))
		return nil
	})
	return owner, err
}

// AddBase lets other jobs find a base that this one has stored. Its Owners are those of the base that it goes on from, if any,
// and then the one from NewBaseOwner. It returns the base to use, which is another job's if that was first with the same key.
//
// A base with a lineage is shared by all callers, and becomes the newest of that lineage. A base without one is the caller's own:
// it counts against the caller's quota, and is deleted as soon as nothing holds it. So is a base that a caller adds while
// the shared bases that it has added come to CallerBytes.
func (c *Claim) AddBase(ctx context.Context, base job.Base, lineage string) (job.Base, error) {
	var added *baseRecord
	err := c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		if !base.IsStored() || len(base.Owners) > 2 || !containsAll(j.HeldBases, base.Owners) {
			return errNotOurBase
		}
		added = t.addBase(base, lineage)
		if added == nil {
			return errNotOurBase
		}
		t.holdBase(j, added)
		return nil
	})
	if err != nil {
		return job.Base{}, err
	}
	return added.Base, nil
}

// updateRunning is updatePatiently for a job that has not ended.
func (c *Claim) updateRunning(ctx context.Context, change func(*txn, *job.Job) error) error {
	return c.updatePatiently(ctx, func(t *txn, j *job.Job) error {
		if !j.State.Leased() {
			return ErrFenced
		}
		return change(t, j)
	})
}

func (t *txn) holdBase(j *job.Job, base *baseRecord) {
	if !slices.Contains(j.HeldBases, base.Owner) {
		j.HeldBases = append(slices.Clone(j.HeldBases), base.Owner)
	}
	t.markUsed(base)
}

// WithdrawBase keeps jobs from finding a base whose blobs are damaged, so that the next one stores it afresh.
// The damage may lie in any base that it goes on from, so those are withdrawn too, with all that go on from them.
// The blobs stay for as long as conversations hold them.
func (c *Claim) WithdrawBase(ctx context.Context, base job.Base) error {
	b := c.broker
	for _, owner := range base.Owners {
		first, err := b.firstOfLineage(ctx, owner)
		if err != nil {
			return err
		}
		if err := b.withdrawFrom(ctx, first); err != nil {
			return err
		}
	}
	return nil
}

// firstOfLineage returns the owner of the oldest base that another one rests on.
func (b *Broker) firstOfLineage(ctx context.Context, owner string) (string, error) {
	for {
		base, err := read[baseRecord](ctx, b, basePrefix+owner)
		switch {
		case errors.Is(err, ErrNotFound):
			return owner, nil
		case err != nil:
			return "", err
		case base.Parent == "":
			return owner, nil
		}
		owner = base.Parent
	}
}

// withdrawFrom withdraws a base, and then those that go on from it. One that is added later sees that its parent is withdrawn.
func (b *Broker) withdrawFrom(ctx context.Context, owner string) error {
	err := b.update(ctx, func(t *txn) error {
		if base := t.base(owner); base != nil {
			base.Withdrawn = true
			t.unpublish(base)
		}
		return nil
	})
	if err != nil {
		return err
	}
	children := holdsOn(owner) + baseOwnerPrefix
	return store.EachKey(ctx, b.store, children, store.End(children), func(key string) error {
		return b.withdrawFrom(ctx, strings.TrimPrefix(key, holdsOn(owner)))
	})
}
