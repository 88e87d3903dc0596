package broker

import (
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// baseOwnerPrefix tells the owner of a base from a UID.
const baseOwnerPrefix = "base-"

// baseRecord is a base in the registry. It exists from before the base's first blob is written until nothing holds the base.
type baseRecord struct {
	Owner string `json:"owner"`
	// Base is zero while a worker is still storing it.
	Base job.Base `json:"base,omitzero"`
	// Parent is the owner of the base that this one goes on from, if any.
	Parent string `json:"parent,omitempty"`

	// Caller is the one whose job stored the base, and Bytes is how much it added.
	Caller string `json:"caller"`
	Bytes  int64  `json:"bytes,omitempty"`
	// Shared says that all callers may find the base.
	Shared bool `json:"shared,omitempty"`
	// Links are the keys of the baseLinks by which jobs find the base. Without any, nothing new can come to hold it.
	Links []string `json:"links,omitempty"`
	// KeptUntil is when a shared base is deleted, unless something holds it.
	KeptUntil time.Time `json:"keptUntil,omitzero"`
	// Withdrawn says that the base may be damaged.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// baseLink leads from a base's key, or from a lineage, to a base.
type baseLink struct {
	Owner string `json:"owner"`
}

func sharedBaseKey(key string) string      { return baseKeyPrefix + hash(key) }
func ownBaseKey(caller, key string) string { return baseKeyPrefix + callerScope(caller) + hash(key) }
func lineageKey(lineage string) string     { return lineagePrefix + hash(lineage) }

func baseIndexes(base *baseRecord) []string {
	if base == nil || base.KeptUntil.IsZero() {
		return nil
	}
	return []string{collectKey(base.KeptUntil, base.Owner)}
}

// base returns a base for editing, or nil.
func (t *txn) base(owner string) *baseRecord { return load(t, t.bases, basePrefix+owner).after }

// setBase creates a base, or deletes it if base is nil.
func (t *txn) setBase(owner string, base *baseRecord) {
	load(t, t.bases, basePrefix+owner).after = base
}

// linkedBase returns the base that a link leads to, or nil.
func (t *txn) linkedBase(linkKey string) *baseRecord {
	link := load(t, t.baseLinks, linkKey).after
	if link == nil {
		return nil
	}
	return t.base(link.Owner)
}

// findBase returns the base with that key that a caller may use, or nil.
func (t *txn) findBase(caller, key string) *baseRecord {
	t.fetch(sharedBaseKey(key), ownBaseKey(caller, key))
	if shared := t.linkedBase(sharedBaseKey(key)); shared != nil {
		return shared
	}
	return t.linkedBase(ownBaseKey(caller, key))
}

// markUsed keeps a shared base for KeepBases from now. It adds a margin, so that most jobs of a burst need not write the record.
func (t *txn) markUsed(base *baseRecord) {
	if base == nil || !base.Shared || len(base.Links) == 0 {
		return
	}
	keep := t.broker.options.KeepBases
	if base.KeptUntil.Before(t.now.Add(keep)) {
		base.KeptUntil = t.now.Add(keep + keep/16)
	}
}

// addBase fills in the record that NewBaseOwner has made, and publishes it. If there is a base with that key, it returns that instead.
// It returns nil if the last owner is not one for a new base.
func (t *txn) addBase(base job.Base, lineage string) *baseRecord {
	added := t.base(base.Owners[len(base.Owners)-1])
	switch {
	case added == nil:
		return nil
	case added.Base.IsStored() && added.Base.Key == base.Key:
		return added // an earlier attempt was committed, and its answer was lost
	case added.Base.IsStored():
		return nil
	}
	if first := t.findBase(added.Caller, base.Key); first != nil {
		return first
	}

	parent := &baseRecord{}
	if base.Owners[0] != added.Owner {
		parent = t.base(base.Owners[0])
		if parent == nil || !parent.Base.IsStored() {
			return nil
		}
	}
	added.Base = base
	added.Base.Owners = []string{added.Owner}
	added.Parent = parent.Owner
	added.Bytes = addedBytes(parent.Base.Files, base.Files) + addedBytes(parent.Base.Objects, base.Objects)
	added.Shared = lineage != "" && !t.atLimit[sharedBasesCounter(added.Caller)]
	added.Withdrawn = parent.Withdrawn
	switch {
	case added.Withdrawn:
	case added.Shared:
		t.publish(added, sharedBaseKey(base.Key), lineageKey(lineage))
	default:
		t.publish(added, ownBaseKey(added.Caller, base.Key))
	}
	return added
}

// addedBytes returns the size of what a chain does not share with an earlier one, which it either goes on from or replaces.
func addedBytes(earlier, chain job.Chain) int64 {
	if goesOnFrom(earlier, chain) {
		return chain.Stored - earlier.Stored
	}
	return chain.Stored
}

func (t *txn) publish(base *baseRecord, linkKeys ...string) {
	t.fetch(linkKeys...)
	base.Links = linkKeys
	for _, key := range linkKeys {
		load(t, t.baseLinks, key).after = &baseLink{Owner: base.Owner}
	}
}

// unpublish keeps jobs from finding a base, and has it deleted once nothing holds it.
func (t *txn) unpublish(base *baseRecord) {
	if len(base.Links) == 0 {
		return
	}
	t.fetch(base.Links...)
	for _, key := range base.Links {
		// A newer base may have taken the lineage over.
		if link := load(t, t.baseLinks, key); link.after != nil && link.after.Owner == base.Owner {
			link.after = nil
		}
	}
	base.Links = nil
	base.KeptUntil = time.Time{}
	t.collectKeys = append(t.collectKeys, collectKey(t.now, base.Owner))
}

// retireBase takes an unused base one step towards its end, and reports whether it has done so.
//
// A job may take a hold between the look at the holds and the commit, without writing the base's record. So the first step only
// unpublishes the base. The second looks at the holds again, when no more can come, and deletes the record.
func (t *txn) retireBase(owner string) bool {
	base := t.base(owner)
	if base == nil || base.KeptUntil.After(t.now) || t.isHeld(owner) {
		return false
	}
	if len(base.Links) > 0 {
		t.unpublish(base)
		return true
	}
	t.setBase(owner, nil)
	t.collectKeys = append(t.collectKeys, collectKey(t.now, owner)) // in case this process dies before the blobs are deleted
	if !base.Base.IsStored() {
		t.collectKeys = append(t.collectKeys, collectKey(t.now.Add(trashGrace), owner)) // its worker may still be writing
	}
	return true
}
