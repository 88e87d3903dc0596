package backend_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newStore(t *testing.T) store.Store {
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func TestAWipedBusIsRefusedUntilTheOperatorAcceptsIt(t *testing.T) {
	s := newStore(t)
	first, err := backend.Open(t.Context(), s, testenv.Bus(t), "")
	testenv.Must(t, err)
	conversation := map[string][]byte{backend.ConversationPrefix + "one": nil}
	testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: conversation}))

	wiped := testenv.Bus(t)
	_, err = backend.Open(t.Context(), s, wiped, "")
	if !errors.Is(err, backend.ErrMismatch) || !strings.Contains(err.Error(), "SHIM_ACCEPT_STORE_ID="+first.ID) {
		t.Fatalf("Open gave %v, want a mismatch that names the ID to accept", err)
	}
	accepted, err := backend.Open(t.Context(), s, wiped, first.ID)
	testenv.Must(t, err)
	testenv.Must(t, accepted.Check(t.Context()))
}

func TestAWipedStoreIsNoticedWhileRunningAndAtTheNextStart(t *testing.T) {
	running, err := backend.Open(t.Context(), newStore(t), testenv.Bus(t), "")
	testenv.Must(t, err)
	running.Store = newStore(t)
	if err := running.Check(t.Context()); !errors.Is(err, backend.ErrWiped) {
		t.Errorf("Check gave %v, want %v", err, backend.ErrWiped)
	}
	if _, err := backend.Open(t.Context(), running.Store, running.Bus, ""); !errors.Is(err, backend.ErrMismatch) {
		t.Errorf("Open gave %v, want %v", err, backend.ErrMismatch)
	}
}
