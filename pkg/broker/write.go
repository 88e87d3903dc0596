package broker

import (
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
)

// build turns the edits into one conditional write, with the indexes, counters and trash keys that follow from them.
func (t *txn) build() (store.Txn, error) {
	write := store.Txn{
		ID:     store.NewVersion(),
		Expect: map[string]store.Version{},
		Put:    map[string][]byte{},
		Delete: slices.Clone(t.cancelledTrash),
		Urgent: true,
	}
	for key, entry := range t.entries {
		write.Expect[key] = entry.Version
	}
	for _, e := range t.jobs {
		t.countJob(&write, e.before, -1)
		t.countJob(&write, e.after, +1)
		if e.after != nil {
			usage.Spend(&write, e.before, e.after, t.now)
		}
		if isEnding(e) {
			t.accountForEnd(&write, e)
		}
		if isFallingBack(e) {
			usage.Count(&write, t.asRateLimited(e))
		}
	}
	for _, e := range t.conversations {
		t.countConversation(&write, e.before, -1)
		t.countConversation(&write, e.after, +1)
		if isDeleted(e) {
			t.accountForDeletion(&write, e.before)
		}
	}
	for _, e := range t.accounts {
		countAccount(&write, e.before, -1)
		countAccount(&write, e.after, +1)
	}
	for _, e := range t.bases {
		t.countBase(&write, e.before, -1)
		t.countBase(&write, e.after, +1)
	}
	for _, key := range slices.Concat(t.collectKeys, t.locks) {
		write.Put[key] = nil
	}
	for counter, limit := range t.required {
		write.Require(counter, limit)
	}
	// Only new work is refused by a full store or by the storage quota, so that a turn can always be saved, stopped and deleted.
	for _, e := range t.jobs {
		if e.before == nil && e.after != nil {
			write.Urgent = false
			write.Increment(storedCounter(e.after.Conversation.Caller), 0, t.storageLimit(e.after))
		}
	}
	if t.importer != "" {
		write.Urgent = false
		write.Increment(storedCounter(t.importer), 0, int64(t.broker.options.CallerBytes))
	}
	err := errors.Join(
		stage(&write, t.jobs, jobIndexes),
		stage(&write, t.conversations, conversationIndexes),
		stage(&write, t.links, noIndexes),
		stage(&write, t.accounts, noIndexes),
		stage(&write, t.bases, baseIndexes),
		stage(&write, t.baseLinks, noIndexes),
		stage(&write, t.errands, errandIndexes),
		t.stageHolds(&write),
		t.stageCheckpoints(&write),
	)
	return write, err
}

// isEnding reports whether the edit gives a job its final state.
func isEnding(e *edit[job.Job]) bool {
	return e.after != nil && e.after.State.Final() && (e.before == nil || !e.before.State.Final())
}

// isDeleted reports whether the edit deletes a conversation, or puts another in its place.
func isDeleted(e *edit[job.Conversation]) bool {
	return e.before != nil && (e.after == nil || e.after.UID != e.before.UID)
}

// settleDeletions makes the edits that follow from each conversation that the rule has deleted.
func (t *txn) settleDeletions() {
	for _, e := range t.conversations {
		if !isDeleted(e) {
			continue
		}
		if e.before.Forked {
			t.account(e.before).Extra += e.before.Stored() // its bytes count until the collector has seen what the forks hold
		}
		for _, owner := range baseOwners(e.before.Checkpoint) {
			t.markUsed(t.base(owner))
		}
	}
}

func (t *txn) accountForDeletion(write *store.Txn, c *job.Conversation) {
	if !c.OneShot {
		write.Delete = append(write.Delete, checkpointKeys(c)...)
	}
	due := t.now.Add(trashGrace)
	switch {
	case c.Forked:
		write.Put[collectKey(due, c.UID)] = nil
	case mayOwnBlobs(c):
		write.Put[trashKey(due, c.UID)] = nil
	}
}

// mayOwnBlobs is false for most one-shot conversations. Only the first release stored anything for one: its clone, or a fork's copy.
func mayOwnBlobs(c *job.Conversation) bool {
	return !c.OneShot || c.Workspace.Source.Repo != "" || c.Workspace.Private
}

func (t *txn) accountForEnd(write *store.Txn, e *edit[job.Job]) {
	if e.after.Request.Kind.UsesModel() {
		usage.Count(write, e.after)
	}
}

// stage adds the changed records to the write, with the index keys that they gain and lose.
func stage[T any](write *store.Txn, loaded edits[T], indexesOf func(*T) []string) error {
	for key, e := range loaded {
		if !e.changed() {
			continue
		}
		if e.after == nil {
			write.Delete = append(write.Delete, key)
		} else {
			encoded, err := record.Encode(e.after)
			if err != nil {
				return err
			}
			write.Put[key] = encoded
		}
		stageIndexes(write, indexesOf(e.before), indexesOf(e.after))
	}
	return nil
}

func noIndexes[T any](*T) []string { return nil }

func stageIndexes(write *store.Txn, before, after []string) {
	for _, key := range before {
		if !slices.Contains(after, key) {
			write.Delete = append(write.Delete, key)
		}
	}
	for _, key := range after {
		if !slices.Contains(before, key) {
			write.Put[key] = nil
		}
	}
}
