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
		Delete: t.cancelledTrash,
		Urgent: true,
	}
	for key, entry := range t.entries {
		write.Expect[key] = entry.Version
	}
	for _, e := range t.jobs {
		t.countJob(&write, e.before, -1)
		t.countJob(&write, e.after, +1)
		if isEnding(e) {
			t.accountForEnd(&write, e)
		}
	}
	for _, e := range t.conversations {
		t.countConversation(&write, e.before, -1)
		t.countConversation(&write, e.after, +1)
		if isDeleted(e) && mayOwnBlobs(e.before) {
			write.Put[trashKey(t.now.Add(trashGrace), e.before.UID)] = nil
		}
	}
	// Only new work is refused by a full store or by the storage quota, so that a turn can always be saved, stopped and deleted.
	for _, e := range t.jobs {
		if e.before == nil && e.after != nil {
			write.Urgent = false
			write.Increment(storedCounter(e.after.Conversation.Caller), 0, t.storageLimit(e.after))
		}
	}
	err := errors.Join(
		stage(&write, t.jobs, jobIndexes),
		stage(&write, t.conversations, conversationIndexes),
		stage(&write, t.links, func(*job.IdempotencyLink) []string { return nil }),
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

// mayOwnBlobs is false for most one-shot conversations, of which only a clone or a fork is ever stored.
func mayOwnBlobs(c *job.Conversation) bool {
	return !c.OneShot || c.Workspace.Source.Repo != "" || c.Workspace.Private
}

func (t *txn) accountForEnd(write *store.Txn, e *edit[job.Job]) {
	if e.after.Request.Kind.UsesModel() {
		usage.Count(write, e.after)
	}
	if e.before != nil && e.before.Replacement != nil {
		// The unused replacement may own a fork's copy or a clone, which no quota counts. So it goes at once, and again later.
		uid := e.before.Replacement.UID
		write.Put[trashKey(t.now, uid)] = nil
		write.Put[trashKey(t.now.Add(trashGrace), uid)] = nil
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
