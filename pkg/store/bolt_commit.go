package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"go.etcd.io/bbolt"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/reserve"
)

// pendingCommit is a Txn and, once it has left the queue, its result. Bolt.mu guards the result.
type pendingCommit struct {
	txn Txn
	err error
}

// commitQueue collects the commits that arrive during a write, so that they share the syncs of the next.
// bbolt's own Batch would delay every commit by a fixed time instead.
type commitQueue struct {
	mu      sync.Mutex
	commits []*pendingCommit
}

func (q *commitQueue) add(txn Txn) *pendingCommit {
	q.mu.Lock()
	defer q.mu.Unlock()
	commit := &pendingCommit{txn: txn}
	q.commits = append(q.commits, commit)
	return commit
}

// takeWith empties the queue and returns what it held, unless an earlier call has taken that commit already.
func (q *commitQueue) takeWith(commit *pendingCommit) []*pendingCommit {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Contains(q.commits, commit) {
		return nil
	}
	taken := q.commits
	q.commits = nil
	return taken
}

// Commit implements Store.
func (b *Bolt) Commit(_ context.Context, txn Txn) error {
	commit := b.waiting.add(txn)
	b.mu.Lock()
	defer b.mu.Unlock()
	if group := b.waiting.takeWith(commit); group != nil {
		b.commitGroup(group)
	}
	if isRefusedForSpace(commit.err) {
		return fmt.Errorf("%w (%w)", ErrFull, commit.err)
	}
	return commit.err
}

// commitGroup gives each commit its result. Only urgent commits go ahead on a full disk.
func (b *Bolt) commitGroup(group []*pendingCommit) {
	var err error
	if slices.ContainsFunc(group, isOrdinary) {
		err = b.checkRoom()
	}
	if err == nil {
		err = b.write(group)
	}
	if err == nil {
		return
	}
	for _, commit := range group {
		commit.err = err
		if commit.txn.Urgent && !errors.Is(err, ErrUncertain) {
			b.commitUrgent(commit)
		}
	}
}

// checkRoom fails unless the reserve is whole and the disk has room beyond it. A write alone would not show that,
// since bbolt reuses the free pages in its file. A job would then be accepted, and its turn could not be saved.
func (b *Bolt) checkRoom() error {
	if err := b.reserve.Fill(); err != nil {
		return err
	}
	if disk.SpaceAt(filepath.Dir(b.db.Path())).IsExhausted() {
		return syscall.ENOSPC
	}
	return nil
}

func isOrdinary(commit *pendingCommit) bool { return !commit.txn.Urgent }

func (b *Bolt) commitUrgent(commit *pendingCommit) {
	err := b.spendingReserve(func() error { return b.write([]*pendingCommit{commit}) })
	if err != nil {
		commit.err = err
	}
}

// spendingReserve repeats a write that finds the disk full, and frees a little of the reserve before each try.
func (b *Bolt) spendingReserve(write func() error) error {
	err := write()
	for isRefusedForSpace(err) && b.reserve.Release() {
		err = write()
	}
	return err
}

func isRefusedForSpace(err error) bool {
	if err == nil || errors.Is(err, ErrUncertain) {
		return false
	}
	// When bbolt cannot grow its file, it keeps only the text of the cause.
	endsWith := func(cause error) bool { return strings.HasSuffix(err.Error(), cause.Error()) }
	return reserve.IsDiskFull(err) || endsWith(syscall.ENOSPC) || endsWith(syscall.EDQUOT)
}

// write applies the commits in order, in one transaction. If it returns nil, each commit has its result.
func (b *Bolt) write(group []*pendingCommit) error {
	return b.update(func(tx *bbolt.Tx) (bool, error) {
		stored := bucketsOf(tx)
		changed := false
		for _, commit := range group {
			var isNew bool
			isNew, commit.err = stored.check(commit.txn)
			if !isNew || commit.txn.isEmpty() {
				continue
			}
			if err := stored.apply(commit.txn); err != nil {
				return false, err
			}
			changed = true
		}
		return changed, nil
	})
}

// update runs edit in a transaction, which it commits only if edit reports a change.
func (b *Bolt) update(edit func(*bbolt.Tx) (changed bool, err error)) error {
	if err := b.syncLastWrite(); err != nil {
		return err
	}
	tx, err := b.db.Begin(true)
	if err != nil {
		return err
	}
	id := tx.ID()
	changed, err := edit(tx)
	if err != nil || !changed {
		return errors.Join(err, tx.Rollback())
	}
	err = tx.Commit()
	if err != nil && b.mayHaveCommitted(id) {
		b.unsynced = true
		return errors.Join(ErrUncertain, err)
	}
	return err
}

// syncLastWrite makes a write whose last sync has failed durable, by committing an empty transaction on top of it.
// Otherwise a repeat of that write would find itself applied, and succeed without being on disk.
func (b *Bolt) syncLastWrite() error {
	if !b.unsynced {
		return nil
	}
	if err := b.db.Update(func(*bbolt.Tx) error { return nil }); err != nil {
		return err
	}
	b.unsynced = false
	return nil
}

// mayHaveCommitted reports whether a transaction that has failed got as far as its last sync.
func (b *Bolt) mayHaveCommitted(id int) bool {
	tx, err := b.db.Begin(false)
	if err != nil {
		return true
	}
	defer func() { _ = tx.Rollback() }() // it only reads
	return tx.ID() >= id
}
