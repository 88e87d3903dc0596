package store_test

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
)

func forEachStore(t *testing.T, test func(*testing.T, store.Store)) {
	for name, open := range map[string]func(*testing.T) (store.Store, error){
		"bolt": func(t *testing.T) (store.Store, error) { return store.OpenBolt(filepath.Join(t.TempDir(), "db")) },
		"redis": func(t *testing.T) (store.Store, error) {
			_, url := testenv.Redis(t)
			return store.OpenRedis(url)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := open(t)
			testenv.Must(t, err)
			defer s.Close()
			test(t, s)
		})
	}
}

func TestAStoreBehavesLikeAnOrderedMap(t *testing.T) {
	testenv.SeedRapid(t)
	forEachStore(t, func(t *testing.T, s store.Store) {
		ctx := t.Context()
		rapid.Check(t, func(t *rapid.T) {
			prefix := string(store.NewVersion()) + "/"
			key := rapid.Map(rapid.SampledFrom([]string{"a", "a/b", "A", "b", "한", "a\x00", "[", "(", "+"}), func(k string) string { return prefix + k })
			model := map[string]store.Entry{}
			counter := int64(0)
			for range 8 {
				checked := key.Draw(t, "checked")
				stale := rapid.IntRange(0, 3).Draw(t, "stale") == 0
				by := rapid.Int64Range(-1, 2).Draw(t, "by")
				txn := store.Txn{
					ID: store.NewVersion(), Expect: map[string]store.Version{checked: model[checked].Version},
					Put:    rapid.MapOfN(key, rapid.SliceOf(rapid.Byte()), 0, 3).Draw(t, "put"),
					Delete: rapid.SliceOfN(key, 0, 1).Draw(t, "delete"), Add: map[string]store.Delta{prefix: {By: by, Limit: 3}},
				}
				var want error
				if stale {
					txn.Expect[checked] = store.NewVersion()
					want = store.ErrConflict
				} else if by > 0 && counter+by > 3 {
					want = &store.LimitError{Counter: prefix}
				}
				if err := s.Commit(ctx, txn); fmt.Sprint(err) != fmt.Sprint(want) {
					t.Fatalf("Commit gave %v, want %v", err, want)
				}
				if want == nil {
					counter += by
					for k, value := range txn.Put {
						model[k] = store.Entry{Value: value, Version: txn.ID}
					}
					maps.DeleteFunc(model, func(k string, _ store.Entry) bool { return slices.Contains(txn.Delete, k) })
				}

				from := key.Draw(t, "from")
				limit := rapid.IntRange(1, 9).Draw(t, "limit")
				wantKeys := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k string) bool { return k < from })
				keys, keysErr := s.Keys(ctx, from, store.End(prefix), limit)
				entries, err := s.Get(ctx, from, checked)
				diff := cmp.Diff(wantKeys[:min(limit, len(wantKeys))], keys, cmpopts.EquateEmpty()) +
					cmp.Diff([]store.Entry{model[from], model[checked]}, entries, cmpopts.EquateEmpty())
				if err := errors.Join(keysErr, err); err != nil || diff != "" {
					t.Fatalf("%v %s", err, diff)
				}
			}
		})
	})
}

func TestARepeatedCommitKnowsItsOwnSuccess(t *testing.T) {
	forEachStore(t, func(t *testing.T, s store.Store) {
		txn := store.Txn{
			ID: store.NewVersion(), Expect: map[string]store.Version{"key": ""}, Put: map[string][]byte{"key": nil},
			Add: map[string]store.Delta{"counter": {By: 1, Limit: 2}},
		}
		for range 3 {
			testenv.Must(t, s.Commit(t.Context(), txn))
		}
		testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Add: txn.Add})) // so it was counted once
	})
}

func TestAClearedCounterStartsAgainFromZero(t *testing.T) {
	forEachStore(t, func(t *testing.T, s store.Store) {
		both := map[string]store.Delta{"cleared": {By: 5}, "kept": {By: 5}}
		testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Add: both}))
		testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Clear: []string{"cleared"}}))
		testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Add: both}))
		if counts, err := s.Counts(t.Context(), "cleared", "kept"); err != nil || !slices.Equal(counts, []int64{5, 10}) {
			t.Errorf("the counters are %v (%v)", counts, err)
		}
	})
}

func TestOnlyOneOfManyCreatesAKey(t *testing.T) {
	forEachStore(t, func(t *testing.T, s store.Store) {
		var created atomic.Int32
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() {
				txn := store.Txn{ID: store.NewVersion(), Expect: map[string]store.Version{"key": ""}, Put: map[string][]byte{"key": nil}}
				if s.Commit(t.Context(), txn) == nil {
					created.Add(1)
				}
			})
		}
		all.Wait()
		if created.Load() != 1 {
			t.Errorf("%d commits created the key", created.Load())
		}
	})
}

func TestAFullRedisRefusesAllOfACommit(t *testing.T) {
	_, url := testenv.Redis(t, "--maxmemory", "1")
	s, err := store.OpenRedis(url)
	testenv.Must(t, err)
	defer s.Close()
	err = s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{"key": nil}})
	if keys, _ := s.Keys(t.Context(), "", "z", 1); err == nil || errors.Is(err, store.ErrUncertain) || len(keys) > 0 {
		t.Errorf("Commit gave %v, and the keys are %v", err, keys)
	}
}

func TestRedisIsFoundThroughSentinel(t *testing.T) {
	primary, _ := testenv.Redis(t)
	address := testenv.FreeAddress()
	file := filepath.Join(testenv.Dir(t), "sentinel.conf")
	testenv.Write(t, file, fmt.Sprintf("bind 127.0.0.1\nport %s\nsentinel monitor main %s 1\nsentinel auth-pass main %s\n",
		address[len("127.0.0.1:"):], strings.Replace(primary.Address, ":", " ", 1), testenv.Password))
	testenv.Start(t, testenv.Server{Address: address, Path: testenv.Program(t, "redis-server"), Args: []string{file, "--sentinel"}})
	s, err := store.OpenRedis("redis://" + address + "?master_name=main&password=" + testenv.Password)
	testenv.Must(t, err)
	defer s.Close()
	testenv.Must(t, errors.Join(s.Check(t.Context()), s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{"key": nil}})))
}
