package broker

import (
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

// A conversation writes only blobs of its own. It holds the blobs of others that it refers to: its bases, and what it has inherited
// as a fork. A running job holds the bases that its worker uses, and a base holds the one that it goes on from.
//
// A hold is a key that follows from its holder's record, and is written and deleted in the same commit as that. The commit that drops
// a hold also tells the collector, which deletes what is no longer held.
//
// Holds need no lock, because one is only ever taken from something that keeps the same blobs at that moment: a fork's from its source,
// a conversation's from its job, and a job's from the registry of bases. The commit fails if that has changed meanwhile.
// So blobs that nothing keeps can never be held again, and may be deleted however much later.

// hold is one holder's claim on the blobs of a conversation or a base.
type hold struct {
	// held is the conversation's UID, or the base's owner.
	held   string
	holder string
}

func (h hold) key() string { return holdsOn(h.held) + h.holder }

func holdsOn(held string) string { return holdPrefix + held + "/" }

// holdSet has, for each hold on a conversation, the chains that the holder needs. A base is held whole, and so has none.
type holdSet map[hold]job.Chains

func (s holdSet) addBases(holder string, owners ...string) {
	for _, owner := range owners {
		s[hold{held: owner, holder: holder}] = job.Chains{}
	}
}

func (s holdSet) addConversation(c *job.Conversation) {
	if c == nil {
		return
	}
	s.addBases(c.UID, baseOwners(c.Checkpoint)...)
	for _, ancestor := range c.Inherited.From {
		s[hold{held: ancestor, holder: c.UID}] = c.Inherited.Chains
	}
}

func (s holdSet) addJob(j *job.Job) {
	if j != nil {
		s.addBases(j.UID, j.HeldBases...)
		s.addConversation(j.Replacement)
	}
}

func (s holdSet) addBase(base *baseRecord) {
	if base != nil && base.Parent != "" {
		s.addBases(base.Owner, base.Parent)
	}
}

func baseOwners(checkpoint job.Checkpoint) []string {
	var owners []string
	for _, mount := range checkpoint.Bases {
		owners = append(owners, mount.Base.Owners...)
	}
	return owners
}

// heldBy returns the conversations and the bases that a conversation holds.
func heldBy(c *job.Conversation) []string {
	return slices.Concat(c.Inherited.From, baseOwners(c.Checkpoint))
}

// holdsBases reports whether a job or its conversation holds all the bases of a checkpoint.
func holdsBases(j *job.Job, c *job.Conversation, checkpoint job.Checkpoint) bool {
	return containsAll(slices.Concat(j.HeldBases, heldBy(c)), baseOwners(checkpoint))
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(item string) bool { return !slices.Contains(list, item) })
}

// stageHolds adds the holds that the edits take and drop to the write.
// It compares all the records together, since a hold moves from a job to a conversation when a replacement begins.
func (t *txn) stageHolds(write *store.Txn) error {
	before := holdSet{}
	after := holdSet{}
	for _, e := range t.jobs {
		before.addJob(e.before)
		after.addJob(e.after)
	}
	for _, e := range t.conversations {
		before.addConversation(e.before)
		after.addConversation(e.after)
	}
	for _, e := range t.bases {
		before.addBase(e.before)
		after.addBase(e.after)
	}

	for h, chains := range before {
		if after.has(h, chains) {
			continue
		}
		write.Put[collectKey(t.now, h.held)] = nil
		if _, remains := after[h]; !remains {
			write.Delete = append(write.Delete, h.key())
		}
	}
	for h, chains := range after {
		if before.has(h, chains) {
			continue
		}
		encoded, err := record.Encode(&chains)
		if err != nil {
			return err
		}
		write.Put[h.key()] = encoded
	}
	return nil
}

func (s holdSet) has(h hold, chains job.Chains) bool {
	found, ok := s[h]
	return ok && reflect.DeepEqual(found, chains)
}

// isHeld reports whether anything holds a conversation or a base. The commit does not check that this is still so.
func (t *txn) isHeld(id string) bool {
	if t.readErr != nil {
		return true
	}
	keys, err := t.broker.store.Keys(t.ctx, holdsOn(id), store.End(holdsOn(id)), 1)
	t.readErr = err
	return err != nil || len(keys) > 0
}

// heldChains returns the chains that forks hold of a conversation.
//
// A fork may be forked and then reset at any time, so pages of keys could miss both. Each round therefore lists the holds at
// one instant, and the last round is one that finds no hold which has not been read.
func (b *Broker) heldChains(ctx context.Context, uid string) ([]job.Chains, error) {
	held := map[string]job.Chains{}
	for {
		keys, err := b.store.Keys(ctx, holdsOn(uid), store.End(holdsOn(uid)), math.MaxInt32)
		if err != nil {
			return nil, err
		}
		unread := slices.DeleteFunc(keys, func(key string) bool {
			_, isRead := held[key]
			return isRead
		})
		if len(unread) == 0 {
			return slices.Collect(maps.Values(held)), nil
		}
		t := newTxn(ctx, b, nil, nil)
		t.fetch(unread...)
		for _, key := range unread {
			if chains := load(t, edits[job.Chains]{}, key).before; chains != nil {
				held[key] = *chains
			}
		}
		if err := errors.Join(t.readErr, ctx.Err()); err != nil {
			return nil, err
		}
	}
}
