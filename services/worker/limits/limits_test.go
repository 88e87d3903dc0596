package limits

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

func TestTheNearestLimitIsFoundInEitherVersionOfCgroups(t *testing.T) {
	const stat = "anon 100\nfile 9000\nshmem 20\npagetables 3\nanon_thp 50\n"
	for name, test := range map[string]struct {
		files map[string]string
		want  Memory
	}{
		"none": {},
		"a container": {
			files: map[string]string{"memory.max": "1000\n", "memory.stat": stat, "memory.events": "oom 7\noom_kill 2\noom_group_kill 1\n"},
			want:  Memory{Limit: 1000, Used: 123, Kills: 2},
		},
		"a service in a limited slice": {
			files: map[string]string{"app.slice/unit/memory.max": "max\n", "app.slice/memory.max": "500\n", "app.slice/memory.stat": stat},
			want:  Memory{Limit: 500, Used: 123},
		},
		"version 1": {
			files: map[string]string{
				"memory/memory.limit_in_bytes": "800\n",
				"memory/memory.stat":           "rss 1\ntotal_cache 9000\ntotal_rss 100\ntotal_shmem 20\n",
				"memory/memory.oom_control":    "oom_kill_disable 0\nunder_oom 0\noom_kill 4\n",
			},
			want: Memory{Limit: 800, Used: 120, Kills: 4},
		},
		"version 1 with no limit": {files: map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}},
	} {
		root := t.TempDir()
		testenv.Write(t, root+"/proc/self/cgroup", "4:memory:/other\n0::/app.slice/unit\n")
		for file, content := range test.files {
			testenv.Write(t, root+"/sys/fs/cgroup/"+file, content)
		}
		if got := FindCgroup(root).Memory(); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

// machine is a container of 4 GiB, whose use is that of its turns and of everything else.
type machine struct {
	*Guard
	other, kills atomic.Int64
	turns        [3]atomic.Int64
	gone         atomic.Bool
}

func runMachine(t *testing.T, ownContainer bool) *machine {
	m := &machine{}
	m.Guard = NewGuard(Config{OwnContainer: ownContainer, ChartValues: "workers.codex", Memory: func() Memory {
		if m.gone.Load() {
			return Memory{Gone: true}
		}
		used := m.other.Load() + m.turns[0].Load() + m.turns[1].Load() + m.turns[2].Load()
		return Memory{Limit: 4 * gibibyte, Used: used, Kills: m.kills.Load()}
	}})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { m.Run(ctx) })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return m
}

func (m *machine) watch(turn int, bytes int64) *Watch {
	m.turns[turn].Store(bytes)
	return m.Watch(Turn{Memory: m.turns[turn].Load, Stop: func(*job.Error) { m.turns[turn].Store(0) }})
}

func TestAGrowingTurnIsStoppedAloneBeforeTheLimitAtAnySpeed(t *testing.T) {
	for _, perMillisecond := range []int64{mebibyte / 4, 2 * mebibyte, 8 * mebibyte} {
		synctest.Test(t, func(t *testing.T) {
			m := runMachine(t, false)
			before := m.watch(0, 600*mebibyte)
			hog := m.watch(1, 1)
			after := m.watch(2, 600*mebibyte)
			for m.turns[1].Load() > 0 {
				if m.turns[1].Add(perMillisecond)+1200*mebibyte >= 4*gibibyte {
					t.Fatalf("at %d bytes a millisecond, the limit was reached", perMillisecond)
				}
				time.Sleep(time.Millisecond)
				synctest.Wait()
			}
			time.Sleep(time.Minute)
			cause := hog.End(false)
			if cause.Code != job.LimitExceeded || !strings.Contains(cause.Detail, "4096 MiB") ||
				!strings.Contains(cause.Detail, "workers.codex.resources.limits.memory") {
				t.Errorf("the hog ended with %v", cause)
			}
			if before.End(false) != nil || after.End(false) != nil {
				t.Error("another turn was stopped")
			}
		})
	}
}

func TestASmallTurnIsBlamedOnlyInAContainerOfItsOwn(t *testing.T) {
	for _, ownContainer := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			m := runMachine(t, ownContainer)
			m.other.Store(4 * gibibyte) // As files in /dev/shm would be.
			watch := m.watch(0, 100*mebibyte)
			time.Sleep(time.Minute)
			if stopped := watch.End(false) != nil; stopped != ownContainer {
				t.Errorf("in its own container: %v, stopped: %v", ownContainer, stopped)
			}
		})
	}
}

func TestAnExitIsPutDownToMemoryOnlyAfterAKillInThatTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := runMachine(t, true)
		m.kills.Store(3)
		watch := m.watch(0, 1)
		defer func() { _ = watch.End(false) }()
		synctest.Wait()
		if err := watch.explainExit(); err != nil {
			t.Errorf("earlier kills gave %v", err)
		}
		m.kills.Add(1)
		if watch.explainExit() == nil {
			t.Error("a kill in the turn gave no error")
		}
		m.gone.Store(true)
		if err := watch.explainExit(); err == nil || !strings.Contains(err.Detail, "4096 MiB") {
			t.Errorf("a container that has ended gave %v", err)
		}
	})
}

func writeFile(t *testing.T, path string, bytes int) {
	testenv.Write(t, path, strings.Repeat("x", bytes))
}

// diskFixture has two turns in a data folder that may hold 10 MiB, on a disk whose free space the test sets.
type diskFixture struct {
	*diskCheck
	small, large *Watch
	free         uint64
}

func newDiskFixture(t *testing.T) *diskFixture {
	config := Config{DataDir: testenv.Dir(t), MaxDataBytes: 10 * mebibyte, ChartValues: "workers.claude"}
	f := &diskFixture{free: 500 * mebibyte}
	f.diskCheck = &diskCheck{config: config, space: func() disk.Space { return disk.Space{Free: f.free, Total: 1000 * mebibyte} }}
	watch := func(name string) *Watch {
		return NewGuard(config).Watch(Turn{Folders: []string{filepath.Join(config.DataDir, name)}, Stop: func(*job.Error) {}})
	}
	f.small = watch("small")
	f.large = watch("large")
	writeFile(t, config.DataDir+"/small/file", mebibyte)
	return f
}

func (f *diskFixture) write(t *testing.T, name string, bytes int) {
	writeFile(t, filepath.Join(f.config.DataDir, name), bytes)
	f.free -= uint64(bytes)
	f.check(t.Context(), []*Watch{f.small, f.large})
}

func TestTheTurnWithTheMostFilesIsStoppedNearTheDiskLimit(t *testing.T) {
	f := newDiskFixture(t)
	f.write(t, "cache/pack", 3*mebibyte)
	// Neither another name for a file nor a hole takes any room.
	testenv.Must(t, os.Link(f.config.DataDir+"/cache/pack", f.config.DataDir+"/cache/again"))
	testenv.Must(t, os.Truncate(f.config.DataDir+"/small/file", gibibyte))
	f.due = time.Time{}
	f.write(t, "large/one", 4*mebibyte)
	if f.large.cause != nil || f.small.cause != nil {
		t.Fatal("a turn was stopped at 8 MiB of 10")
	}
	f.free += 100 * mebibyte // Another pod on the same disk has deleted its files.
	f.write(t, "large/nothing", 0)
	f.write(t, "large/two", 2*mebibyte)
	if cause := f.large.End(false); cause == nil || !strings.Contains(cause.Detail, "10 MiB") ||
		!strings.Contains(cause.Detail, "workers.claude.diskGi") || f.small.End(false) != nil {
		t.Errorf("the large turn ended with %v, and the small one with %v", cause, f.small.End(false))
	}
}

func TestNoTurnIsStoppedForFilesThatAreNotItsOwn(t *testing.T) {
	f := newDiskFixture(t)
	f.free = 50 * mebibyte // Others have filled the disk, too.
	f.write(t, "cache/pack", 9*mebibyte)
	if f.small.End(false) != nil || f.large.End(false) != nil {
		t.Error("a turn was stopped")
	}
}

func TestATurnIsStoppedBeforeItFillsADiskThatIsSmallerThanTheLimit(t *testing.T) {
	f := newDiskFixture(t)
	f.free = 8 * mebibyte
	f.write(t, "large/one", 5*mebibyte)
	if cause := f.large.End(false); cause == nil || !strings.Contains(cause.Detail, "larger disk") {
		t.Errorf("the turn ended with %v", cause)
	}
}

func TestMakingRoomSparesEditsOldFilesAndGit(t *testing.T) {
	dir := testenv.Dir(t)
	outside := filepath.Join(testenv.Dir(t), "file")
	writeFile(t, dir+"/data/old", 4*mebibyte)
	time.Sleep(3 * fileClockLag)
	watch := NewGuard(Config{}).Watch(Turn{Folders: []string{dir, dir + "-missing", dir + "/link"}, Stop: func(*job.Error) {}})
	// The edit is larger than any one of the files that fill the disk.
	writeFile(t, dir+"/src/edit", 64<<10)
	writeFile(t, dir+"/.git/objects/new", 4*mebibyte)
	writeFile(t, outside, 4*mebibyte)
	testenv.Must(t, os.Symlink(filepath.Dir(outside), dir+"/link"))
	for range 200 {
		writeFile(t, dir+"/data/"+job.NewToken(), 8<<10)
	}
	if note := watch.MakeRoom(); note != "" {
		t.Fatalf("a turn that was not stopped gave %q", note)
	}
	watch.stop(job.Errorf(job.LimitExceeded, "full"), true)
	if note := watch.MakeRoom(); !strings.Contains(note, "data/") {
		t.Errorf("the note is %q", note)
	}
	for _, kept := range []string{dir + "/data/old", dir + "/src/edit", dir + "/.git/objects/new", outside} {
		testenv.Need(t, kept)
	}
	if left, _ := os.ReadDir(dir + "/data"); len(left) > 20 {
		t.Errorf("%d files are left", len(left))
	}
}
