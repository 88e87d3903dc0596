package backend_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/store"
)

// cutOff is one process's way to the store, which can be cut.
type cutOff struct {
	store.Store
	isCut atomic.Bool
}

func (s *cutOff) Commit(ctx context.Context, txn store.Txn) error {
	if s.isCut.Load() {
		return errors.New("cut off")
	}
	return s.Store.Commit(ctx, txn)
}

func doNothing(context.Context, *backend.Lease) error { return nil }

func TestALeaseLastsWhileItsHolderLivesAndShutsOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &cutOff{Store: newStore(t)}
		parts := backend.Parts{Store: link}
		testenv.Must(t, parts.WithLease(t.Context(), "a backup", func(ctx context.Context, _ *backend.Lease) error {
			link.isCut.Store(true)
			time.Sleep(15 * time.Second)
			link.isCut.Store(false)
			time.Sleep(time.Minute)
			if err := parts.WithLease(ctx, "a move", doNothing); err == nil || !strings.Contains(err.Error(), "a backup is running") {
				t.Errorf("a second holder gave %v", err)
			}
			return ctx.Err()
		}))
		released := time.Now()
		testenv.Must(t, parts.WithLease(t.Context(), "a move", doNothing))
		if waited := time.Since(released); waited > 0 {
			t.Errorf("the next holder waited %v", waited)
		}
	})
}

func TestAHolderThatIsCutOffStopsBeforeAnotherTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &cutOff{Store: newStore(t)}
		err := backend.Parts{Store: link}.WithLease(t.Context(), "a backup", func(first context.Context, _ *backend.Lease) error {
			link.isCut.Store(true)
			testenv.Must(t, backend.Parts{Store: link.Store}.WithLease(t.Context(), "a move", func(context.Context, *backend.Lease) error {
				if first.Err() == nil {
					t.Error("the first holder is still at work")
				}
				return nil
			}))
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "lost its lease") {
			t.Errorf("the first holder gave %v, want a lost lease", err)
		}
	})
}

func TestWorkFailsIfTheStoreLostTheLeaseJustBeforeItsEnd(t *testing.T) {
	parts := backend.Parts{Store: newStore(t)}
	err := parts.WithLease(t.Context(), "a backup", func(ctx context.Context, _ *backend.Lease) error {
		// So it is after a failover to a replica that lags. From here on, others delete blobs again.
		return parts.Store.Commit(ctx, store.Txn{ID: store.NewVersion(), Delete: []string{"maintenance"}})
	})
	if err == nil || !strings.Contains(err.Error(), "lost its lease") {
		t.Errorf("WithLease gave %v, want a lost lease", err)
	}
}
