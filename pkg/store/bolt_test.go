package store_test

import (
	"errors"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openBolt(t *testing.T, path string) *store.Bolt {
	t.Helper()
	s, err := store.OpenBolt(path)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func TestBolt(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return openBolt(t, filepath.Join(t.TempDir(), "db")) })
}

func TestOnlyOneProcessOpensAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := openBolt(t, path)
	if _, err := store.OpenBolt(path); !errors.Is(err, store.ErrInUse) || !store.IsHeld(path) {
		t.Errorf("opening a file that is open gave %v, and IsHeld is %v", err, store.IsHeld(path))
	}
	testenv.Must(t, s.Close())
	if store.IsHeld(path) {
		t.Error("a closed file counts as held")
	}
}
