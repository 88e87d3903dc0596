package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestAFileThatCannotGrowCountsAsAFullDisk(t *testing.T) {
	// bbolt makes its error in the same way, so that only the text tells the cause.
	cannotGrow := func(cause error) error { return fmt.Errorf("file resize error: truncate store.db: %s", cause.Error()) }
	tests := []struct {
		err  error
		want bool
	}{
		{nil, false},
		{cannotGrow(syscall.ENOSPC), true},
		{cannotGrow(syscall.EDQUOT), true},
		{cannotGrow(syscall.EIO), false},
		{errors.Join(ErrUncertain, syscall.ENOSPC), false},
	}
	for _, test := range tests {
		if got := isRefusedForSpace(test.err); got != test.want {
			t.Errorf("isRefusedForSpace(%v) = %v, want %v", test.err, got, test.want)
		}
	}
}

func TestACommitWhoseSyncFailedIsSyncedBeforeItsRepeatSucceeds(t *testing.T) {
	b, err := OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, b.Close()) })
	txn := Txn{ID: NewVersion(), Expect: map[string]Version{"key": ""}, Put: map[string][]byte{"key": nil}}
	testenv.Must(t, b.Commit(t.Context(), txn))

	// No file can be made to fail just its last sync, so the test sets up what such a failure leaves.
	b.unsynced = true
	before := lastWrite(t, b)
	testenv.Must(t, b.Commit(t.Context(), txn))
	testenv.Must(t, b.Commit(t.Context(), txn))
	if writes := lastWrite(t, b) - before; writes != 1 {
		t.Errorf("two repeats made %d writes to the disk, want 1", writes)
	}
}

// lastWrite returns the number of bbolt's last transaction that wrote.
func lastWrite(t *testing.T, b *Bolt) int {
	t.Helper()
	var id int
	testenv.Must(t, b.db.View(func(tx *bbolt.Tx) error {
		id = tx.ID()
		return nil
	}))
	return id
}
