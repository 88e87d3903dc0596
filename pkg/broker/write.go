package broker

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// build turns the edits into one conditional write.
func (t *txn) build() (store.Txn, error) {
	write := store.Txn{
		ID: store.NewVersion(), Expect: map[string]store.Version{}, Put: map[string][]byte{}, Add: map[string]store.Delta{},
	}
	for key, entry := range t.entries {
		write.Expect[key] = entry.Version
	}
	for _, r := range t.jobs {
		t.countJob(write.Add, r.old, -1)
		t.countJob(write.Add, r.new, +1)
	}
	for _, r := range t.contexts {
		t.countContext(write.Add, r.old, -1)
		t.countContext(write.Add, r.new, +1)
		if r.old != nil && r.new == nil && !r.old.OneShot {
			write.Put[trashPrefix+oldestFirst(t.now.Add(trashGrace))+r.old.UID] = nil
		}
	}
	return write, errors.Join(stage(&write, t.jobs, jobIndexes), stage(&write, t.contexts, contextIndexes),
		stage(&write, t.joins, func(*join) []string { return nil }))
}

func stage[T any](write *store.Txn, loaded records[T], indexes func(*T) []string) (err error) {
	for key, r := range loaded {
		switch {
		case !r.changed():
			continue
		case r.new == nil:
			write.Delete = append(write.Delete, key)
		default:
			if write.Put[key], err = json.Marshal(r.new); err != nil {
				return err
			}
		}
		before, after := indexes(r.old), indexes(r.new)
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
	if j != nil && !j.State.Final() {
		count(deltas, unfinishedCounter(j.Context.Caller), by, t.broker.options.CallerJobs)
	}
	if holdsSlot(j) {
		count(deltas, runningCounter(j.Context.Caller), by, j.Slots)
		if j.State.Leased() {
			count(deltas, workingCounter(j.Context.Agent), by, 0)
		} else {
			count(deltas, waitingCounter(j.Context.Agent), by, 0)
		}
	}
}

func (t *txn) countContext(deltas map[string]store.Delta, c *job.Context, by int64) {
	if c != nil && !c.OneShot {
		count(deltas, contextsCounter(c.Address.Caller), by, t.broker.options.CallerContexts)
	}
}

func count(deltas map[string]store.Delta, counter string, by int64, limit int) {
	deltas[counter] = store.Delta{By: deltas[counter].By + by, Limit: int64(limit)}
	if deltas[counter].By == 0 {
		delete(deltas, counter)
	}
}

func holdsSlot(j *job.Job) bool { return j != nil && (j.State == job.Dispatched || j.State.Leased()) }
