package store_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
)

func storeWith(t *testing.T, keys []string) store.Store {
	s := openBolt(t, filepath.Join(t.TempDir(), "db"))
	txn := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{}}
	for _, key := range keys {
		txn.Put[key] = nil
	}
	testenv.Must(t, s.Commit(t.Context(), txn))
	return s
}

func TestEachKeyVisitsEveryPageThoughAVisitFails(t *testing.T) {
	var want []string
	for i := range 2*store.PageSize + 1 {
		want = append(want, fmt.Sprintf("in/%04d", i))
	}
	s := storeWith(t, append([]string{"before", "outside"}, want...))
	bad := errors.New("a bad record")

	var got []string
	err := store.EachKey(t.Context(), s, "in/", store.End("in/"), func(key string) error {
		got = append(got, key)
		if key == want[0] {
			return bad
		}
		return nil
	})
	if !errors.Is(err, bad) || !slices.Equal(got, want) {
		t.Errorf("EachKey visited %d keys and gave %v, want %d and %v", len(got), err, len(want), bad)
	}
}

func TestEachGroupVisitsEachPrefixOnce(t *testing.T) {
	s := storeWith(t, []string{"in/a/x/1", "in/a/x/2", "in/a/y/1", "in/ab/x/1", "out/a/x/1"})
	var got []string
	testenv.Must(t, store.EachGroup(t.Context(), s, "in/", 2, func(group string) error {
		got = append(got, group)
		return nil
	}))
	if want := []string{"in/a/x/", "in/a/y/", "in/ab/x/"}; !slices.Equal(got, want) {
		t.Errorf("the groups are %q, want %q", got, want)
	}
}
