// Package storetest is the test suite that every store.Store must pass.
package storetest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
)

// Run runs the suite. Each test gets an empty store from open.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	t.Run("behaves like an ordered map", func(t *testing.T) { testOrderedMap(t, open(t)) })
	t.Run("a repeated commit knows its own success", func(t *testing.T) { testRepeatedCommit(t, open(t)) })
	t.Run("a cleared counter starts again from zero", func(t *testing.T) { testClearedCounter(t, open(t)) })
	t.Run("a snapshot shows none of the commits after it", func(t *testing.T) { testSnapshot(t, open(t)) })
	t.Run("only one of many creates a key", func(t *testing.T) { testConcurrentCreate(t, open(t)) })
	t.Run("concurrent commits stop at a counter's limit", func(t *testing.T) { testConcurrentLimit(t, open(t)) })
}

// model is what a store should hold under one prefix, which also names its one counter.
type model struct {
	store   store.Store
	prefix  string
	entries map[string]store.Entry
	counter int64
}

const counterLimit = 3

func testOrderedMap(t *testing.T, s store.Store) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		m := &model{store: s, prefix: string(store.NewVersion()) + "/", entries: map[string]store.Entry{}}
		for range 8 {
			m.commit(t)
			m.compare(t)
		}
	})
}

// keys include the characters that have a meaning in Redis's ranges.
func (m *model) keys() *rapid.Generator[string] {
	names := rapid.SampledFrom([]string{"a", "a/b", "A", "b", "한", "a\x00", "[", "(", "+"})
	return rapid.Map(names, func(name string) string { return m.prefix + name })
}

func (m *model) commit(t *rapid.T) {
	checked := m.keys().Draw(t, "checked")
	by := rapid.Int64Range(-1, 2).Draw(t, "by")
	limit := rapid.Int64Range(1, counterLimit).Draw(t, "counter limit")
	txn := store.Txn{
		ID:     store.NewVersion(),
		Expect: map[string]store.Version{checked: m.entries[checked].Version},
		Put:    rapid.MapOfN(m.keys(), rapid.SliceOf(rapid.Byte()), 0, 3).Draw(t, "put"),
		Delete: rapid.SliceOfN(m.keys(), 0, 1).Draw(t, "delete"),
		Add:    map[string]store.Delta{m.prefix: {By: by, Limit: limit}},
	}
	var want error
	if rapid.IntRange(0, 3).Draw(t, "stale") == 0 {
		txn.Expect[checked] = store.NewVersion()
		want = store.ErrConflict
	} else if by >= 0 && m.counter+by > limit {
		want = &store.LimitError{Counter: m.prefix}
	}
	if err := m.store.Commit(t.Context(), txn); fmt.Sprint(err) != fmt.Sprint(want) {
		t.Fatalf("Commit gave %v, want %v", err, want)
	}
	if want != nil {
		return
	}
	m.counter += by
	for key, value := range txn.Put {
		m.entries[key] = store.Entry{Value: value, Version: txn.ID}
	}
	for _, key := range txn.Delete {
		delete(m.entries, key)
	}
}

func (m *model) compare(t *rapid.T) {
	from := m.keys().Draw(t, "from")
	other := m.keys().Draw(t, "other")
	limit := rapid.IntRange(1, 9).Draw(t, "limit")
	keys, keysErr := m.store.Keys(t.Context(), from, store.End(m.prefix), limit)
	entries, getErr := m.store.Get(t.Context(), from, other)
	if err := errors.Join(keysErr, getErr); err != nil {
		t.Fatal(err)
	}
	wantKeys := slices.DeleteFunc(slices.Sorted(maps.Keys(m.entries)), func(key string) bool { return key < from })
	if diff := cmp.Diff(wantKeys[:min(limit, len(wantKeys))], keys, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("Keys (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]store.Entry{m.entries[from], m.entries[other]}, entries, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("Get (-want +got):\n%s", diff)
	}
}

func wantCounts(t *testing.T, s store.Store, want map[string]int64) {
	t.Helper()
	for name, count := range want {
		got, err := s.Counts(t.Context(), name)
		if err != nil || got[0] != count {
			t.Errorf("Counts(%q) = %v, %v; want %d", name, got, err, count)
		}
	}
}

func createKey() store.Txn {
	return store.Txn{ID: store.NewVersion(), Expect: map[string]store.Version{"key": ""}, Put: map[string][]byte{"key": nil}}
}

func testRepeatedCommit(t *testing.T, s store.Store) {
	txn := createKey()
	txn.Increment("counter", 1, 0)
	for range 3 {
		testenv.Must(t, s.Commit(t.Context(), txn))
	}
	wantCounts(t, s, map[string]int64{"counter": 1})
}

func testClearedCounter(t *testing.T, s store.Store) {
	both := map[string]store.Delta{"cleared": {By: 5}, "kept": {By: 5}}
	testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Add: both}))
	testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Clear: []string{"cleared"}}))
	testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Add: both}))
	wantCounts(t, s, map[string]int64{"cleared": 5, "kept": 10})
}

// commitAtOnce makes 20 commits side by side, and returns how many succeeded.
func commitAtOnce(t *testing.T, s store.Store, newTxn func() store.Txn) int {
	errs := make([]error, 20)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = s.Commit(t.Context(), newTxn()) })
	}
	all.Wait()
	return len(slices.DeleteFunc(errs, func(err error) bool { return err != nil }))
}

func testConcurrentCreate(t *testing.T, s store.Store) {
	if created := commitAtOnce(t, s, createKey); created != 1 {
		t.Errorf("%d commits created the key, want 1", created)
	}
}

func testConcurrentLimit(t *testing.T, s store.Store) {
	succeeded := commitAtOnce(t, s, func() store.Txn {
		return store.Txn{ID: store.NewVersion(), Add: map[string]store.Delta{"slots": {By: 1, Limit: 7}}}
	})
	if succeeded != 7 {
		t.Errorf("%d commits took one of 7 slots", succeeded)
	}
	wantCounts(t, s, map[string]int64{"slots": 7})
}
