package workspace

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	storeID  = "our store"
	dirBytes = 64 << 10
)

// diskFixture is a worker's directory, with a fake store and a fake pool. Its conversations go by their IDs.
type diskFixture struct {
	t             *testing.T
	workerDir     *WorkerDir
	dirs          map[string]Dir
	conversations map[string]*job.Conversation
	inUse         Dir
	storeErr      error
}

func setUpDisk(t *testing.T) *diskFixture {
	workerDir, err := LockWorkerDir(t.TempDir(), "agent")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = workerDir.Unlock() })
	return &diskFixture{t: t, workerDir: workerDir, dirs: map[string]Dir{}, conversations: map[string]*job.Conversation{}}
}

func (f *diskFixture) Conversation(_ context.Context, address job.Address) (*job.Conversation, error) {
	if f.storeErr != nil {
		return nil, f.storeErr
	}
	if conversation := f.conversations[address.ID]; conversation != nil {
		return conversation, nil
	}
	return nil, broker.ErrNotFound
}

func (f *diskFixture) EvictIf(dir Dir, allowed func() bool) bool {
	return dir != f.inUse && allowed() && dir.Remove() == nil
}

func (f *diskFixture) janitor() Janitor {
	return Janitor{WorkerDir: f.workerDir, StoreID: storeID, Conversations: f, Evictor: f}
}

// addDir makes a directory that was last used that long ago. It has no label if store is empty.
func (f *diskFixture) addDir(id, store string, age time.Duration) {
	dir := f.workerDir.NewDir()
	testenv.Write(f.t, dir.Work()+"/file", strings.Repeat("a", dirBytes))
	if store != "" {
		testenv.Must(f.t, dir.SetLabel(Label{StoreID: store, Conversation: job.Address{ID: id}}))
	}
	testenv.Must(f.t, os.Chtimes(dir.Path, time.Time{}, time.Now().Add(-age)))
	f.dirs[id] = dir
}

// addConversation adds a conversation whose last turn ran here.
func (f *diskFixture) addConversation(id string, age time.Duration) *job.Conversation {
	f.addDir(id, storeID, age)
	f.conversations[id] = &job.Conversation{LastWorker: f.workerDir.ID, Workspace: job.Workspace{Folder: f.dirs[id].Name}}
	return f.conversations[id]
}

func (f *diskFixture) wantLeft(want ...string) {
	f.t.Helper()
	var left []string
	for id, dir := range f.dirs {
		if _, err := os.Stat(dir.Path); err == nil {
			left = append(left, id)
		}
	}
	slices.Sort(left)
	if !slices.Equal(left, want) {
		f.t.Errorf("the directories of %q are left, want %q", left, want)
	}
}

func TestTheJanitorDeletesOnlyWhatIsKnownToBeAbandoned(t *testing.T) {
	f := setUpDisk(t)
	f.addConversation("live", time.Hour)
	f.addConversation("moved", 0).LastWorker = "another worker"
	f.addConversation("replaced", 0).Workspace.Folder = "another directory"
	f.addDir("deleted", storeID, 0)
	f.addDir("foreign", "another store", time.Hour)
	f.addDir("probe", "", 0)
	f.addDir("crash", "", time.Hour)
	f.addDir("recent crash", "", time.Second)
	f.addDir("spare", "", time.Hour)
	f.inUse = f.dirs["spare"]

	f.storeErr = errors.New("the store is down")
	f.janitor().sweep(t.Context())
	f.wantLeft("deleted", "foreign", "live", "moved", "probe", "replaced", "spare")
	f.storeErr = nil
	f.janitor().sweep(t.Context())
	f.wantLeft("foreign", "live", "probe", "spare")
}

func TestTheTrimmerDeletesTheOldestOfWhatCanBeRestored(t *testing.T) {
	f := setUpDisk(t)
	f.addConversation("unsaved", 5*time.Hour).Checkpoint.Unsaved = true
	f.addConversation("busy", 4*time.Hour).Jobs = []string{"queued"}
	f.addDir("foreign", "another store", 3*time.Hour)
	f.addConversation("old", 2*time.Hour)
	f.addConversation("new", time.Hour)

	trimmer := Trimmer{WorkerDir: f.workerDir, StoreID: storeID, Conversations: f, Evictor: f}
	trimmer.DiskIsFull = func() bool { return false }
	entries := trimmer.measure(t.Context(), nil)
	for _, entry := range entries {
		trimmer.MaxBytes += entry.usage.own
	}
	trimmer.trim(entries)
	f.wantLeft("busy", "foreign", "new", "old", "unsaved")

	trimmer.MaxBytes--
	trimmer.trim(entries)
	f.wantLeft("busy", "foreign", "new", "unsaved")

	trimmer.DiskIsFull = func() bool { return true }
	trimmer.trim(trimmer.measure(t.Context(), entries))
	f.wantLeft("busy", "foreign", "unsaved")
}

func TestAPackThatIsLinkedIntoSeveralHistoriesCountsOnce(t *testing.T) {
	f := setUpDisk(t)
	const packBytes = 1 << 20
	for id, age := range map[string]time.Duration{"old": 2 * time.Hour, "new": time.Hour} {
		f.addConversation(id, age)
		testenv.Write(t, f.dirs[id].History()+"/.git/objects/pack/pack-1.pack", strings.Repeat("a", packBytes))
		testenv.Must(t, os.Chtimes(f.dirs[id].Path, time.Time{}, time.Now().Add(-age)))
	}
	trimmer := Trimmer{WorkerDir: f.workerDir, StoreID: storeID, Conversations: f, Evictor: f, MaxBytes: packBytes * 3 / 2}
	trimmer.DiskIsFull = func() bool { return false }
	trimmer.trim(trimmer.measure(t.Context(), nil))
	f.wantLeft("new", "old")

	trimmer.MaxBytes = packBytes / 2
	trimmer.trim(trimmer.measure(t.Context(), nil))
	f.wantLeft() // Deleting only one would have left the pack on the disk.
}

func TestAWorkerKeepsItsIDOverARestartAndSharesItWithNoOther(t *testing.T) {
	parent := t.TempDir()
	lock := func() *WorkerDir {
		workerDir, err := LockWorkerDir(parent, "agent")
		testenv.Must(t, err)
		t.Cleanup(func() { _ = workerDir.Unlock() })
		return workerDir
	}
	first := lock()
	second := lock()
	if second.ID == first.ID || !second.SharesDiskWith(first.ID) || second.SharesDiskWith(job.NewToken()) {
		t.Errorf("the workers have the IDs %s and %s, or mistake which disk they share", first.ID, second.ID)
	}
	testenv.Must(t, first.Unlock())
	if restarted := lock(); restarted.ID != first.ID {
		t.Errorf("the ID changed from %s to %s", first.ID, restarted.ID)
	}
	if _, err := first.Dir("../" + second.ID[3:]); err == nil {
		t.Error("a path passed for the name of a directory")
	}
}

func TestWhenADiskCountsAsFull(t *testing.T) {
	for _, test := range []struct {
		space disk.Space
		want  bool
	}{
		{disk.Space{}, false},
		{disk.Space{Free: minFreeBytes, Total: 1 << 40}, false},
		{disk.Space{Free: minFreeBytes - 1, Total: 1 << 40}, true},
		{disk.Space{Free: 1 << 20, Total: 20 << 20}, false},
		{disk.Space{Free: 100 << 10, Total: 1 << 20}, true},
	} {
		if got := isLow(test.space); got != test.want {
			t.Errorf("%+v is low: %v, want %v", test.space, got, test.want)
		}
	}
}
