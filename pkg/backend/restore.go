package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/store"
)

// restoringKey exists from a restore's first write until after its last.
const restoringKey = "restoring"

// ErrStoreNotEmpty refuses a restore.
var ErrStoreNotEmpty = errors.New("the store is not empty, and a restore overwrites nothing")

var ownKeys = []string{IDKey, registryKey, leaseKey, restoringKey}

// IsOwnKey reports whether a key of the store is about these parts and not about what users have stored. A backup leaves it out.
func IsOwnKey(key string) bool { return slices.Contains(ownKeys, key) }

func (p Parts) isRestoring(ctx context.Context) (bool, error) {
	return hasKey(ctx, p.Store, restoringKey)
}

// Restore has fill write into parts that are empty and that no process uses. Until fill has succeeded, none will start on them.
// What a restore that was cut short has left counts as empty, and is deleted first.
func (p Parts) Restore(ctx context.Context, acceptID string, fill func(context.Context, *Backend) error) error {
	if err := p.Bus.Prepare(ctx); err != nil {
		return err
	}
	if err := p.checkUnused(ctx); err != nil {
		return err
	}
	return p.WithLease(ctx, "a restore", func(ctx context.Context, _ *Lease) error {
		target, err := p.beginRestore(ctx, acceptID)
		if err != nil {
			return err
		}
		if err := errors.Join(p.Bus.RenumberChunks(ctx), p.Bus.AcceptMovedChunks(ctx)); err != nil {
			return fmt.Errorf("prepare NATS: %w", err)
		}
		if err := fill(ctx, target); err != nil {
			return err
		}
		return p.Store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Delete: []string{restoringKey}})
	})
}

// checkUnused also asks for the workers' loads, since that is the only question that the first release answers.
func (p Parts) checkUnused(ctx context.Context) error {
	const advice = "stop every gateway and worker before a restore"
	processes, err := p.Bus.Processes(ctx)
	if err != nil {
		return err
	}
	if len(processes) > 0 {
		return fmt.Errorf("%s is running: %s", processes[0], advice)
	}
	workers, err := p.Bus.WorkerLoads(ctx)
	if err == nil && len(workers) > 0 {
		return fmt.Errorf("the %s worker %s is running: %s", workers[0].Agent, workers[0].Name, advice)
	}
	return err
}

func (p Parts) beginRestore(ctx context.Context, acceptID string) (*Backend, error) {
	wasCutShort, err := p.isRestoring(ctx)
	if err != nil {
		return nil, err
	}
	if wasCutShort {
		return p.beginAgain(ctx)
	}
	if err := p.checkEmpty(ctx); err != nil {
		return nil, err
	}
	target, err := p.join(ctx, acceptID)
	if errors.Is(err, ErrMismatch) {
		return nil, errors.New("NATS has served another store: restore into a new NATS, or delete its two streams")
	}
	if err != nil {
		return nil, err
	}
	if err := target.buckets.takeIntoUse(ctx); err != nil {
		return nil, err
	}
	if err := p.Store.Commit(ctx, store.Txn{ID: store.NewVersion(), Put: map[string][]byte{restoringKey: nil}}); err != nil {
		return nil, err
	}
	return target, p.checkUnused(ctx) // A process may have started just before the mark.
}

// beginAgain accepts no part that is another deployment's, since it is about to empty them all.
func (p Parts) beginAgain(ctx context.Context) (*Backend, error) {
	target, err := p.join(ctx, "")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(p.deleteRecords(ctx), p.deleteChunks(ctx)); err != nil {
		return nil, fmt.Errorf("delete what the last restore has left: %w", err)
	}
	return target, target.buckets.takeIntoUse(ctx)
}

func (p Parts) checkEmpty(ctx context.Context) error {
	keys, err := p.Store.Keys(ctx, "", store.End(""), len(ownKeys)+1)
	if err != nil {
		return err
	}
	if len(slices.DeleteFunc(keys, IsOwnKey)) > 0 {
		return ErrStoreNotEmpty
	}
	for _, place := range p.places() {
		entries, err := place.List(ctx, chunk.AllOwners)
		if err != nil {
			return err
		}
		if len(entries) > 0 {
			return fmt.Errorf("%s is not empty, and a restore overwrites nothing", place)
		}
	}
	return nil
}

func (p Parts) deleteRecords(ctx context.Context) error {
	var counters []string
	err := p.Store.Snapshot(ctx, func(snapshot store.Snapshot) error {
		counts, err := snapshot.Counters(ctx)
		counters = slices.Collect(maps.Keys(counts))
		return err
	})
	if err != nil {
		return err
	}
	if err := p.Store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Clear: counters}); err != nil {
		return err
	}
	return store.EachPage(ctx, p.Store, "", store.End(""), func(keys []string) error {
		unwanted := slices.DeleteFunc(slices.Clone(keys), IsOwnKey)
		return p.Store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Delete: unwanted})
	})
}

func (p Parts) deleteChunks(ctx context.Context) error {
	for _, place := range p.places() {
		entries, err := place.List(ctx, chunk.AllOwners)
		if err != nil {
			return err
		}
		if err := place.Remove(ctx, entries); err != nil {
			return err
		}
	}
	return nil
}
