package pool

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/services/worker/launcher"
)

type fakeOrder = Order[*fakeCLI]

// sparesConfig is for that many spares, on a quiet worker whose disk has room.
func sparesConfig(count int) SparesConfig {
	return SparesConfig{
		Count:      count,
		MaxOfKind:  count,
		MaxBytes:   1 << 30,
		FreeBytes:  func() int64 { return 1 << 40 },
		DiskIsFull: func() bool { return false },
		MaxIdle:    time.Hour,
		Lull:       &Lull{},
	}
}

// emptySpares returns spares for empty folders, which begin with readKey.
func (f *fixture) emptySpares(config SparesConfig) *Spares[*fakeCLI] {
	spares := NewSpares(f.Pool, config)
	spares.NoteUse(fakeOrder{Key: readKey})
	return spares
}

// takeEmpty does what a job in an empty folder does.
func takeEmpty(t *testing.T, spares *Spares[*fakeCLI], key launcher.Key) *Entry[*fakeCLI] {
	spares.NoteUse(fakeOrder{Key: key})
	return spares.Take(t.Context(), fakeOrder{Key: key})
}

func TestATakenSpareIsReplacedAndTheRestEndWithRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		spares := f.emptySpares(sparesConfig(1))
		stop := background(t, spares.Run)
		pass(startTime)
		taken := takeEmpty(t, spares, readKey)
		if taken == nil || !taken.Serves(readKey) {
			t.Fatal("there is no spare")
		}
		pass(startTime)
		if len(f.alive()) != 2 {
			t.Errorf("%d CLIs are running, want the taken one and a new spare", len(f.alive()))
		}
		stop()
		dirs, _ := f.config.WorkerDir.Dirs()
		if len(f.alive()) != 1 || len(dirs) != 1 {
			t.Errorf("%d CLIs and %d directories are left, want only the taken one's", len(f.alive()), len(dirs))
		}
	})
}

func TestSparesFollowTheKeysLastUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		spares := f.emptySpares(sparesConfig(1))
		defer background(t, spares.Run)()
		pass(startTime)
		if takeEmpty(t, spares, editKey) != nil {
			t.Fatal("a spare was handed out for another key")
		}
		pass(startTime)
		if alive := f.alive(); len(alive) != 1 || alive[0].key != editKey {
			t.Errorf("%d CLIs are running, want one for the key that was asked for", len(alive))
		}
	})
}

func TestOnlyOneJobWaitsForASpareThatIsStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		spares := f.emptySpares(sparesConfig(1))
		defer background(t, spares.Run)()
		pass(startTime / 2)
		spares.config.Lull.Begin() // The jobs are urgent, so no other spare is started.
		first := make(chan *Entry[*fakeCLI], 1)
		go func() { first <- takeEmpty(t, spares, readKey) }()
		synctest.Wait()
		asked := time.Now()
		if takeEmpty(t, spares, readKey) != nil || time.Since(asked) > 0 {
			t.Error("a second job waited for the same spare")
		}
		if <-first == nil {
			t.Error("the first job did not get the spare")
		}
	})
}

func TestAStaleSpareIsNeverHandedOutAndIsReplacedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		spares := f.emptySpares(sparesConfig(1))
		defer background(t, spares.Run)()
		pass(startTime)
		first := f.alive()[0]
		first.stale.Store(true)
		if takeEmpty(t, spares, readKey) != nil || !first.killed.Load() {
			t.Fatal("a stale spare was handed out or kept")
		}
		pass(startTime)
		f.alive()[0].stale.Store(true)
		pass(recheckInterval + startTime)
		if alive := f.alive(); len(alive) != 1 || !alive[0].Fresh() {
			t.Errorf("%d CLIs are running, want one fresh spare", len(alive))
		}
	})
}

func TestASpareWaitsForQuietButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		config := sparesConfig(1)
		config.Lull.Begin()
		defer background(t, f.emptySpares(config).Run)()
		pass(maxQuietWait)
		if len(f.alive()) != 0 {
			t.Fatal("a spare was started at once on a busy worker")
		}
		pass(startTime)
		if len(f.alive()) != 1 {
			t.Error("no spare was started")
		}
	})
}

func TestNoSpareStartsWithoutDiskOrMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		var diskIsFull atomic.Bool
		diskIsFull.Store(true)
		config := sparesConfig(5)
		config.DiskIsFull = diskIsFull.Load
		defer background(t, f.emptySpares(config).Run)()
		pass(time.Minute)
		if len(f.alive()) != 0 {
			t.Fatal("a spare was started on a full disk")
		}
		diskIsFull.Store(false)
		pass(time.Minute)
		if len(f.alive()) != 3 {
			t.Errorf("%d spares are running, want the 3 that fit the memory", len(f.alive()))
		}
	})
}

func TestASpareThatFailsToStartLeavesNoDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		f.failStarts.Store(true)
		defer background(t, f.emptySpares(sparesConfig(1)).Run)()
		pass(2 * startTime)
		if dirs, _ := f.config.WorkerDir.Dirs(); len(dirs) != 0 {
			t.Errorf("%d directories are left", len(dirs))
		}
	})
}
