package pool

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/services/worker/launcher"
)

// oneSpare is the config for one spare under readKey, on a quiet worker whose disk has room.
func oneSpare() SparesConfig {
	return SparesConfig{
		Count:      1,
		Keys:       []launcher.Key{readKey},
		QuietFor:   func() time.Duration { return time.Hour },
		DiskIsFull: func() bool { return false },
	}
}

func TestATakenSpareIsReplacedAndTheRestEndWithRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		spares := NewSpares(f.Pool, oneSpare())
		stop := background(t, spares.Run)
		pass(startTime)
		taken := spares.Take(t.Context(), readKey)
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
		spares := NewSpares(f.Pool, oneSpare())
		defer background(t, spares.Run)()
		pass(startTime)
		if spares.Take(t.Context(), editKey) != nil {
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
		spares := NewSpares(f.Pool, oneSpare())
		defer background(t, spares.Run)()
		pass(startTime / 2)
		first := make(chan *Entry[*fakeCLI], 1)
		go func() { first <- spares.Take(t.Context(), readKey) }()
		synctest.Wait()
		asked := time.Now()
		if spares.Take(t.Context(), readKey) != nil || time.Since(asked) > 0 {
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
		spares := NewSpares(f.Pool, oneSpare())
		defer background(t, spares.Run)()
		pass(startTime)
		first := f.alive()[0]
		first.stale.Store(true)
		if spares.Take(t.Context(), readKey) != nil || !first.killed.Load() {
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
		config := oneSpare()
		config.QuietFor = func() time.Duration { return 0 }
		defer background(t, NewSpares(f.Pool, config).Run)()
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
		config := oneSpare()
		config.Count = 5
		config.DiskIsFull = diskIsFull.Load
		defer background(t, NewSpares(f.Pool, config).Run)()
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
		defer background(t, NewSpares(f.Pool, oneSpare()).Run)()
		pass(2 * startTime)
		if dirs, _ := f.config.WorkerDir.Dirs(); len(dirs) != 0 {
			t.Errorf("%d directories are left", len(dirs))
		}
	})
}
