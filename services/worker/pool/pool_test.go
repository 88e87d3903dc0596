package pool

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	startTime = time.Second
	cliMemory = 100
	maxIdle   = time.Minute
)

var (
	readKey = launcher.Key{Permission: job.Read}
	editKey = launcher.Key{Permission: job.Edit}
)

type fakeCLI struct {
	key    launcher.Key
	stale  atomic.Bool
	killed atomic.Bool
}

func (c *fakeCLI) Serves(key launcher.Key) bool { return c.key == key && !c.killed.Load() }
func (c *fakeCLI) Fresh() bool                  { return !c.stale.Load() }
func (c *fakeCLI) Kill()                        { c.killed.Store(true) }

// fixture is a pool with memory for three CLIs, each of which takes startTime to start.
type fixture struct {
	*Pool[*fakeCLI]
	t *testing.T
	// failStarts makes every start fail.
	failStarts atomic.Bool

	mu      sync.Mutex
	started []*fakeCLI
}

func setUp(t *testing.T) *fixture {
	workerDir, err := workspace.LockWorkerDir(t.TempDir(), "agent")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = workerDir.Unlock() })
	f := &fixture{t: t}
	f.Pool = New(Config[*fakeCLI]{
		WorkerDir: workerDir,
		Start:     f.start,
		Measure: func(clis []*fakeCLI) map[*fakeCLI]int64 {
			sizes := map[*fakeCLI]int64{}
			for _, cli := range clis {
				sizes[cli] = cliMemory
			}
			return sizes
		},
		MaxStarts: 2,
		MaxMemory: 3 * cliMemory,
		CLIMemory: cliMemory,
		MaxIdle:   maxIdle,
	})
	return f
}

func (f *fixture) start(_ context.Context, key launcher.Key, dirs launcher.Dirs, _ job.SavedSession) (*fakeCLI, error) {
	if err := dirs.Create(); err != nil {
		return nil, err
	}
	time.Sleep(startTime)
	if f.failStarts.Load() {
		return nil, errors.New("no login")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = append(f.started, &fakeCLI{key: key})
	return f.started[len(f.started)-1], nil
}

// alive returns the CLIs that have started and have not been killed, oldest first.
func (f *fixture) alive() []*fakeCLI {
	f.mu.Lock()
	defer f.mu.Unlock()
	var alive []*fakeCLI
	for _, cli := range f.started {
		if !cli.killed.Load() {
			alive = append(alive, cli)
		}
	}
	return alive
}

// afterTurn returns the directory and the CLI of a conversation that has had a turn, and is now idle at the revision "1".
func (f *fixture) afterTurn() (workspace.Dir, *fakeCLI) {
	entry := f.AcquireNew()
	testenv.Must(f.t, f.StartCLI(f.t.Context(), entry, readKey, job.SavedSession{}))
	entry.Revision = "1"
	defer f.Release(entry)
	return entry.Dir, entry.CLI
}

// background runs a loop until the returned function is called, which waits for the loop's end.
func background(t *testing.T, loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// pass lets fake time go by, and everything that it has woken finish.
func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestACLIIsWarmOnlyAtItsRevisionAndForItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		dir, _ := f.afterTurn()
		if !f.IsWarm(dir.Name, "1", readKey) {
			t.Error("the CLI is not warm")
		}
		if f.IsWarm(dir.Name, "2", readKey) || f.IsWarm(dir.Name, "1", editKey) {
			t.Error("the CLI is warm for another revision or key")
		}
		f.TryAcquire(dir)
		if f.IsWarm(dir.Name, "1", readKey) {
			t.Error("the CLI is warm while it is in use")
		}
	})
}

func TestAnEntryHasOneUserAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		dir, cli := f.afterTurn()
		first := f.TryAcquire(dir)
		if f.TryAcquire(dir) != nil || f.EvictIf(dir, func() bool { return true }) {
			t.Fatal("an entry in use was handed out again")
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := f.Acquire(impatient, dir); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Acquire returned %v, want the context's error", err)
		}
		time.AfterFunc(time.Second, func() { f.Release(first) })
		second, err := f.Acquire(t.Context(), dir)
		if err != nil || second.CLI != cli {
			t.Errorf("Acquire returned %+v, %v, want the entry with its CLI", second, err)
		}
	})
}

func TestAnEntryWithoutARevisionIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		dir, cli := f.afterTurn()
		entry := f.TryAcquire(dir)
		entry.Revision = ""
		f.Release(entry)
		if !cli.killed.Load() || f.TryAcquire(dir) == entry || !exists(dir.Path) {
			t.Error("want the CLI killed, the entry forgotten and the directory kept")
		}
	})
}

func TestEvictIfDeletesOnlyWhatItIsAllowedTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		dir, cli := f.afterTurn()
		if f.EvictIf(dir, func() bool { return false }) || !f.IsWarm(dir.Name, "1", readKey) {
			t.Fatal("a refused eviction did not leave the entry warm")
		}
		if !f.EvictIf(dir, func() bool { return true }) || !cli.killed.Load() || exists(dir.Path) {
			t.Error("an eviction left the CLI or the directory")
		}
	})
}

func TestAnIdleCLIClosesAndLeavesItsRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		defer background(t, f.Run)()
		dir, cli := f.afterTurn()
		pass(maxIdle)
		if cli.killed.Load() {
			t.Fatal("the CLI was closed before its time")
		}
		pass(maxTrimInterval)
		if !cli.killed.Load() {
			t.Fatal("the CLI is still running")
		}
		if revision := dir.TakeRevision(); revision != "1" {
			t.Errorf("the directory's revision is %q, want 1", revision)
		}
	})
}

func TestOnlyTheLastClosedEntriesAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		var dirs []workspace.Dir
		for range maxClosed + 1 {
			dir, _ := f.afterTurn()
			dirs = append(dirs, dir)
			f.CloseIdle()
		}
		forgotten, err := f.Acquire(t.Context(), dirs[0])
		if err != nil || forgotten.Revision != "" || dirs[0].TakeRevision() != "1" {
			t.Errorf("Acquire returned %+v, %v, want an empty entry, and the revision in the directory", forgotten, err)
		}
		kept, err := f.Acquire(t.Context(), dirs[1])
		if err != nil || !kept.IsAt("1") || kept.CLI != nil {
			t.Errorf("Acquire returned %+v, %v, want the entry at its revision, with no CLI", kept, err)
		}
		if revision := dirs[1].TakeRevision(); revision != "" {
			t.Errorf("a directory that a job may change still claims the revision %q", revision)
		}
	})
}

func TestTheLeastRecentlyUsedCLIMakesRoomForThoseInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		oldestDir, _ := f.afterTurn()
		_, middle := f.afterTurn()
		f.afterTurn()
		pass(time.Second)
		f.Release(f.TryAcquire(oldestDir))
		f.TrimToFit()
		if f.Warm() != 3 {
			t.Fatalf("%d CLIs are warm, want the 3 that fit", f.Warm())
		}
		f.AcquireNew()
		f.TrimToFit()
		if f.Warm() != 2 || !middle.killed.Load() {
			t.Errorf("%d CLIs are warm, want all but the least recently used", f.Warm())
		}
	})
}

func TestCloseIdleExceptSparesOneConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		dir, kept := f.afterTurn()
		f.afterTurn()
		f.CloseIdleExcept(dir.Name)
		if alive := f.alive(); len(alive) != 1 || alive[0] != kept {
			t.Errorf("%d CLIs are left, want only the named one", len(alive))
		}
	})
}

func TestOnlySoManyCLIsStartAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		began := time.Now()
		var starting sync.WaitGroup
		for range 5 {
			starting.Go(func() { f.afterTurn() })
		}
		starting.Wait()
		if took := time.Since(began); took != 3*startTime {
			t.Errorf("5 starts, 2 at a time, took %v", took)
		}
	})
}
