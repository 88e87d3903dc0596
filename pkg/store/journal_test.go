package store_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
)

// openCopy opens a store as a crash would have left it.
func openCopy(t *testing.T, file, journal []byte) *store.Bolt {
	path := filepath.Join(t.TempDir(), "db")
	testenv.Write(t, path, string(file))
	testenv.Write(t, path+".journal", string(journal))
	s, err := store.OpenBolt(path)
	testenv.Must(t, err)
	return s
}

func addKey(t *testing.T, s store.Store, key string) {
	testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{key: nil}, Add: map[string]store.Delta{"keys": {By: 1}}}))
}

func wantKeys(t *testing.T, s store.Store, want int) {
	t.Helper()
	keys, _ := s.Keys(t.Context(), "", "z", 100)
	if counts, err := s.Counts(t.Context(), "keys"); err != nil || len(keys) != want || counts[0] != int64(want) {
		t.Errorf("there are the keys %q, counted as %v (%v); want %d", keys, counts, err, want)
	}
}

func TestACrashAtAnyByteKeepsEachWholeCommitOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s, err := store.OpenBolt(path)
	testenv.Must(t, err)
	read := func(name string) []byte {
		content, err := os.ReadFile(name)
		testenv.Must(t, err)
		return content
	}
	var ends []int
	empty := read(path)
	for i := range 3 {
		addKey(t, s, fmt.Sprint(i))
		ends = append(ends, len(read(path+".journal")))
	}
	journal := read(path + ".journal")
	testenv.Must(t, s.Close())

	for size := range len(journal) + 1 {
		whole, _ := slices.BinarySearch(ends, size+1)
		// A file system may also have made room for what it never wrote.
		crashed := openCopy(t, empty, slices.Concat(journal[:size], make([]byte, size%2*100)))
		wantKeys(t, crashed, whole)
		addKey(t, crashed, "after")
		wantKeys(t, crashed, whole+1)
		testenv.Must(t, crashed.Close())
	}
	for _, left := range [][]byte{journal, nil} { // between the fold's two steps, and after them
		folded := openCopy(t, read(path), left)
		wantKeys(t, folded, 3)
		testenv.Must(t, folded.Close())
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte("p\x01a\x01b"))
	f.Add([]byte("d\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), crc32.ChecksumIEEE(body))
		s := openCopy(t, nil, append(header, body...))
		defer s.Close()
		if keys, _ := s.Keys(t.Context(), "", "\xff", len(body)+1); 3*len(keys) > len(body) {
			t.Errorf("%d bytes gave %d keys", len(body), len(keys))
		}
	})
}
