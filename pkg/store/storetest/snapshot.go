package storetest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
)

// testSnapshot changes, deletes and adds keys on both sides of the one being visited, through several pages.
func testSnapshot(t *testing.T, s store.Store) {
	const size = 3 * store.PageSize
	keyAt := func(i int) string { return fmt.Sprintf("key/%04d", i%size) }
	commit := func(txn store.Txn) {
		txn.ID = store.NewVersion()
		testenv.Must(t, s.Commit(t.Context(), txn))
	}
	values := map[string][]byte{"empty": {}}
	for i := range size {
		values[keyAt(i)] = fmt.Append(nil, i)
	}
	commit(store.Txn{Put: values, Add: map[string]store.Delta{"raised": {By: 1}, "cleared": {By: 2}, "same": {By: -3}}})

	var order []string
	gotValues := map[string][]byte{}
	var gotCounts map[string]int64
	testenv.Must(t, s.Snapshot(t.Context(), func(snapshot store.Snapshot) error {
		commit(store.Txn{Delete: slices.Sorted(maps.Keys(values))[size-store.PageSize-10:], Clear: []string{"cleared"}})
		err := snapshot.EachValue(t.Context(), func(key string, value []byte) error {
			if i := len(order); i%30 == 0 {
				commit(store.Txn{
					Put:    map[string][]byte{keyAt(i + 130): []byte("changed"), keyAt(i+150) + "-new": nil, keyAt(i + 290): nil},
					Delete: []string{keyAt(i + 101), keyAt(i + 299)},
					Add:    map[string]store.Delta{"raised": {By: 1}, "new": {By: 1}},
				})
			}
			order = append(order, key)
			gotValues[key] = append([]byte{}, value...)
			return nil
		})
		testenv.Must(t, err)
		gotCounts, err = snapshot.Counters(t.Context())
		return err
	}))

	for _, diff := range []string{
		cmp.Diff(slices.Sorted(maps.Keys(values)), order),
		cmp.Diff(values, gotValues),
		cmp.Diff(map[string]int64{"raised": 1, "cleared": 2, "same": -3}, gotCounts),
	} {
		if diff != "" {
			t.Errorf("the snapshot differs (-want +got):\n%s", diff)
		}
	}
}
