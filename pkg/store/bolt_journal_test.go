package store_test

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
)

// content is what the commits in testdata/format1.journal change.
type content struct {
	A, B    store.Entry
	Commits int64
}

func readContent(t *testing.T, s store.Store) content {
	t.Helper()
	entries, err := s.Get(t.Context(), "a", "b")
	testenv.Must(t, err)
	counts, err := s.Counts(t.Context(), "commits")
	testenv.Must(t, err)
	return content{A: entries[0], B: entries[1], Commits: counts[0]}
}

// releasedJournal returns a journal of three commits that release 5a2fc7a wrote.
func releasedJournal(t testing.TB) []byte {
	journal, err := os.ReadFile("testdata/format1.journal")
	testenv.Must(t, err)
	return journal
}

func TestAJournalThatACrashCutAnywhereGivesEachWholeCommit(t *testing.T) {
	first := store.Entry{Version: "AAAAAAAAAAAA", Value: []byte("first")}
	second := store.Entry{Version: "BBBBBBBBBBBB", Value: []byte("second")}
	empty := store.Entry{Version: "AAAAAAAAAAAA", Value: []byte{}}
	commitEnds := []int{56, 97, 120}
	afterCommits := []content{{}, {A: first, B: empty, Commits: 1}, {A: second, B: empty, Commits: 2}, {A: second, Commits: 3}}

	journal := releasedJournal(t)
	for size := range len(journal) + 1 {
		path := filepath.Join(t.TempDir(), "db")
		unwritten := make([]byte, size%2*100) // a file system may have made room for what it never wrote
		testenv.Write(t, path+".journal", string(slices.Concat(journal[:size], unwritten)))
		s := openBolt(t, path)

		whole, _ := slices.BinarySearch(commitEnds, size+1)
		if size == len(journal)-1 && len(unwritten) > 0 {
			whole++ // the last byte is a zero anyway
		}
		if diff := cmp.Diff(afterCommits[whole], readContent(t, s)); diff != "" {
			t.Errorf("with %d bytes of the journal (-want +got):\n%s", size, diff)
		}
		testenv.Must(t, s.Close())
	}
}

func TestAFlippedBitBeforeTheLastCommitIsReportedAndChangesNothing(t *testing.T) {
	const lastCommitStart = 97
	path := filepath.Join(t.TempDir(), "db")
	for bit := range 8 * lastCommitStart {
		journal := releasedJournal(t)
		journal[bit/8] ^= 1 << (bit % 8)
		testenv.Write(t, path+".journal", string(journal))

		if _, err := store.OpenBolt(path); err == nil || !strings.Contains(err.Error(), "db.journal is damaged at byte") {
			t.Fatalf("with bit %d flipped, OpenBolt gave %v, want a report of the damage", bit, err)
		}
		if left, err := os.ReadFile(path + ".journal"); err != nil || !slices.Equal(left, journal) {
			t.Fatalf("with bit %d flipped, the journal was changed (%v)", bit, err)
		}
	}
}

func TestAJournalIsNotReplayedOverLaterCommits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	testenv.Write(t, path+".journal", string(releasedJournal(t)))
	s := openBolt(t, path)
	testenv.Must(t, s.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{"a": []byte("later")}}))
	testenv.Must(t, s.Close())

	if got := readContent(t, openBolt(t, path)); string(got.A.Value) != "later" || got.Commits != 3 {
		t.Errorf("after a restart the store has %q and %d commits, want \"later\" and 3", got.A.Value, got.Commits)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte("p\x01a\x01b"))
	f.Add([]byte("d\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, record []byte) {
		journal := binary.LittleEndian.AppendUint32(nil, uint32(len(record)))
		journal = binary.LittleEndian.AppendUint32(journal, crc32.ChecksumIEEE(record))
		path := filepath.Join(t.TempDir(), "db")
		testenv.Write(t, path+".journal", string(append(journal, record...)))

		s, err := store.OpenBolt(path)
		if err != nil {
			if _, err := os.Stat(path + ".journal"); err != nil {
				t.Errorf("a journal that could not be read is gone: %v", err)
			}
			return
		}
		defer s.Close()
		keys, err := s.Keys(t.Context(), "", "\xff", len(record)+1)
		if err != nil || 3*len(keys) > len(record) {
			t.Errorf("%d bytes gave %d keys (%v)", len(record), len(keys), err)
		}
	})
}
