package broker

import (
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
)

// build turns the edits into one conditional write.
func (t *txn) build() (store.Txn, error) {
	write := store.Txn{
		ID: store.NewVersion(), Expect: map[string]store.Version{}, Put: map[string][]byte{}, Add: map[string]store.Delta{},
		Urgent: true,
	}
	for key, entry := range t.entries {
		write.Expect[key] = entry.Version
	}
	for _, r := range t.jobs {
		t.countJob(write.Add, r.old, -1)
		t.countJob(write.Add, r.new, +1)
		if ends(r) && r.new.Request.Kind.UsesModel() {
			usage.Count(&write, r.new)
		}
		if ends(r) && r.old != nil && r.old.Replacement != nil {
			// It may own a fork's copy or a clone, which no quota counts.
			write.Put[dueTrashKey(t.now, r.old.Replacement.UID)] = nil
			write.Put[trashKey(t.now, r.old.Replacement.UID)] = nil
		}
	}
	for _, r := range t.conversations {
		t.countContext(write.Add, r.old, -1)
		t.countContext(write.Add, r.new, +1)
		// Of a one-shot context, only a clone or a fork is ever stored.
		if isGone(r) && (!r.old.OneShot || r.old.Workspace.Source.Repo != "" || r.old.Workspace.Private) {
			write.Put[trashKey(t.now, r.old.UID)] = nil
		}
	}
	for _, r := range t.jobs {
		// Only new work is held to the limit, or refused by a full store, so that a turn can always be saved, stopped and deleted.
		if r.old == nil && r.new != nil {
			write.Urgent = false
			count(write.Add, storedCounter(r.new.Conversation.Caller), 0, t.storageLimit(r.new))
		}
	}
	write.Delete = t.rescued
	return write, errors.Join(stage(&write, t.jobs, jobIndexes), stage(&write, t.conversations, contextIndexes),
		stage(&write, t.joins, func(*join) []string { return nil }))
}

// storageLimit is what the caller of a new job may have stored. A context that the job will replace does not count.
func (t *txn) storageLimit(j *job.Job) int {
	limit := t.broker.options.CallerBytes
	if limit > 0 && j.Replacement != nil {
		limit += int(t.conversation(j.Conversation).Checkpoint.Stored())
	}
	return limit
}

func ends(r *edit[job.Job]) bool {
	return r.new != nil && r.new.State.Final() && (r.old == nil || !r.old.State.Final())
}

// isGone reports whether a context is being deleted, or replaced by the record of its expiry.
func isGone(r *edit[job.Conversation]) bool {
	return r.old != nil && (r.new == nil || r.new.UID != r.old.UID)
}

func stage[T any](write *store.Txn, loaded records[T], indexes func(*T) []string) (err error) {
	for key, r := range loaded {
		switch {
		case !r.changed():
			continue
		case r.new == nil:
			write.Delete = append(write.Delete, key)
		default:
			if write.Put[key], err = record.Encode(r.new); err != nil {
				return err
			}
		}
		before := indexes(r.old)
		after := indexes(r.new)
		for _, index := range before {
			if !slices.Contains(after, index) {
				write.Delete = append(write.Delete, index)
			}
		}
		for _, index := range after {
			if !slices.Contains(before, index) {
				write.Put[index] = nil
			}
		}
	}
	return nil
}

func (t *txn) countJob(deltas map[string]store.Delta, j *job.Job, by int64) {
	if j != nil {
		size := j.Request.Prompt.Size() + j.Result.Output.Size() + j.Result.Events.Size()
		if changes := j.Result.Changes; j.Request.Kind.IsOneShot() && changes != nil && changes.Head != nil {
			size += max(changes.Stored, changes.Head.Size) // a set of format 1 is all in its head
		}
		count(deltas, storedCounter(j.Conversation.Caller), by*size, 0)
	}
	if j != nil && !j.State.Final() {
		count(deltas, unfinishedCounter(j.Conversation.Caller), by, t.broker.options.CallerJobs)
	}
	if holdsSlot(j) {
		count(deltas, runningCounter(j.Conversation.Caller), by, j.Slots)
		if j.State.Leased() {
			count(deltas, workingCounter(j.Conversation.Agent), by, 0)
		} else {
			count(deltas, waitingCounter(j.Conversation.Agent), by, 0)
		}
	}
}

func (t *txn) countContext(deltas map[string]store.Delta, c *job.Conversation, by int64) {
	if isListed(c) {
		count(deltas, storedCounter(c.Address.Caller), by*c.Checkpoint.Stored(), 0)
		count(deltas, contextsCounter(c.Address.Caller), by, t.broker.options.CallerConversations)
	}
}

func count(deltas map[string]store.Delta, counter string, by int64, limit int) {
	deltas[counter] = store.Delta{By: deltas[counter].By + by, Limit: int64(limit)}
	if deltas[counter].By == 0 {
		delete(deltas, counter)
	}
}

func holdsSlot(j *job.Job) bool { return j != nil && (j.State == job.Dispatched || j.State.Leased()) }
