package pool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	fillTime  = 2 * time.Second
	fillBytes = 1 << 20
	// settleTime is enough to make all the spares of a test, and less than pollInterval.
	settleTime = 40 * time.Second
)

// fakeRepo implements Files.
type fakeRepo struct {
	name    string
	head    atomic.Int32
	failing atomic.Bool
	hanging atomic.Bool
	// tries counts the calls of Fill, and made those that had to make a workspace.
	tries, made, resets atomic.Int32
}

func (r *fakeRepo) version() string { return fmt.Sprint(r.head.Load()) }

func (r *fakeRepo) Fill(ctx context.Context, entry *Entry[*fakeCLI], _ Pace) (string, error) {
	r.tries.Add(1)
	if r.failing.Load() {
		return "", errors.New("the remote is down")
	}
	if r.hanging.Load() {
		<-ctx.Done()
		return "", ctx.Err()
	}
	if entry.Workspace != nil {
		return r.version(), nil
	}
	r.made.Add(1)
	if err := entry.Dir.Create(); err != nil {
		return "", err
	}
	select {
	case <-time.After(fillTime):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	entry.Workspace = &workspace.Workspace{}
	return r.version(), os.WriteFile(filepath.Join(entry.Dir.Work(), r.name), make([]byte, fillBytes), 0o600)
}

func (r *fakeRepo) Reset(context.Context, *Entry[*fakeCLI]) error {
	r.resets.Add(1)
	return nil
}

func (r *fakeRepo) Accepts(entry *Entry[*fakeCLI]) bool { return entry.Workspace != nil }

func (r *fakeRepo) order(caller string) fakeOrder {
	return fakeOrder{Key: editKey, Files: r, Kind: r.name, Version: r.version(), Caller: caller}
}

// stock is running spares for repositories, in a pool with ample memory.
type stock struct {
	*Spares[*fakeCLI]
	f *fixture
}

// withStock calls test on fake time, with a repository.
func withStock(t *testing.T, config SparesConfig, test func(t *testing.T, s stock, app *fakeRepo)) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		f.config.MaxMemory = 100 * cliMemory
		s := stock{Spares: NewSpares(f.Pool, config), f: f}
		defer background(t, s.Run)()
		test(t, s, &fakeRepo{name: "app"})
	})
}

// use notes that many jobs, and waits for their spares.
func (s stock) use(order fakeOrder, jobs int) {
	for range jobs {
		s.NoteUse(order)
	}
	pass(settleTime)
}

// want checks how many directories hold a repository.
func (s stock) want(repo *fakeRepo, count int) {
	s.f.t.Helper()
	found, _ := filepath.Glob(filepath.Join(s.f.config.WorkerDir.Path, "*", "work", repo.name))
	if len(found) != count {
		s.f.t.Errorf("%d directories hold %s, want %d", len(found), repo.name, count)
	}
}

func TestTheNumberOfSparesFollowsDemandAndExpires(t *testing.T) {
	withStock(t, sparesConfig(8), func(t *testing.T, s stock, app *fakeRepo) {
		for _, want := range []int{1, 4, 8, 8} {
			s.use(app.order("ann"), 1)
			s.want(app, want)
			if s.Ready() != want {
				t.Errorf("%d are ready, want %d", s.Ready(), want)
			}
		}
		pass(s.config.MaxIdle)
		s.want(app, 0)
	})
}

func TestRepositoriesShareTheSparesWhateverTheirNumberOfCallers(t *testing.T) {
	withStock(t, sparesConfig(7), func(_ *testing.T, s stock, app *fakeRepo) {
		busy := &fakeRepo{name: "busy"}
		rare := &fakeRepo{name: "rare"}
		for _, caller := range []string{"ann", "bob", "cy"} {
			s.use(app.order(caller), 5)
		}
		s.use(busy.order("ann"), 5)
		s.use(rare.order("ann"), 1)
		s.want(app, 3)
		s.want(busy, 3)
		s.want(rare, 1)
	})
}

func TestSparesKeepToTheirDiskBudget(t *testing.T) {
	config := sparesConfig(8)
	config.MaxBytes = fillBytes * 5 / 2
	withStock(t, config, func(t *testing.T, s stock, app *fakeRepo) {
		s.use(app.order("ann"), 5)
		s.want(app, 2)
		if app.made.Load() != 2 {
			t.Errorf("%d were made, want only the 2 that fit", app.made.Load())
		}
	})
}

func TestAStandingOrderIsKeptBeyondTheCountAndServesAnyCaller(t *testing.T) {
	withStock(t, sparesConfig(0), func(t *testing.T, s stock, app *fakeRepo) {
		order := app.order("")
		order.Limit = new(2)
		s.Keep(order)
		pass(2 * s.config.MaxIdle)
		order.Caller = "ann"
		order.Key = readKey
		s.use(order, 5)
		s.want(app, 2)
		if taken := s.Take(t.Context(), order); taken == nil || !taken.Serves(readKey) || app.made.Load() != 2 {
			t.Errorf("%d were made, want the first 2 with their CLIs restarted for the key in use", app.made.Load())
		}
	})
}

func TestAJobWithAnotherKeyGetsTheFiles(t *testing.T) {
	withStock(t, sparesConfig(1), func(t *testing.T, s stock, app *fakeRepo) {
		s.use(app.order("ann"), 1)
		order := app.order("bob")
		order.Key = readKey
		if s.Take(t.Context(), order) == nil {
			t.Error("the spare was not handed out")
		}
	})
}

func TestAUsedSpareIsResetForItsCallerAlone(t *testing.T) {
	withStock(t, sparesConfig(2), func(t *testing.T, s stock, app *fakeRepo) {
		s.use(app.order("ann"), 2)
		s.config.Lull.Begin() // Nothing is refilled.
		used := s.Take(t.Context(), app.order("ann"))
		s.Recycle(app.order("ann"), used)
		unused := s.Take(t.Context(), app.order("bob"))
		if unused == nil || unused == used || s.Take(t.Context(), app.order("bob")) != nil {
			t.Fatal("another caller did not get exactly the unused spare")
		}
		if s.Take(t.Context(), app.order("ann")) != used || app.resets.Load() != 1 {
			t.Fatalf("its caller did not get the used spare, after one of %d resets", app.resets.Load())
		}

		s.Recycle(app.order("ann"), used)
		s.Recycle(app.order("ann"), unused)
		s.config.Lull.End()
		pass(settleTime)
		if app.resets.Load() != 2 || s.Ready() != 2 || s.Take(t.Context(), app.order("bob")) == nil {
			t.Errorf("after %d resets, want one spare reset in the background, and a new one for other callers", app.resets.Load())
		}
	})
}

func TestSparesCatchUpWithWhatAJobOrAPollHasSeen(t *testing.T) {
	withStock(t, sparesConfig(3), func(t *testing.T, s stock, app *fakeRepo) {
		s.use(app.order("ann"), 2)
		app.head.Add(1)
		s.config.Lull.Begin()
		s.Take(t.Context(), app.order("ann"))
		if s.Ready() != 0 {
			t.Error("spares that are behind count as ready")
		}
		s.config.Lull.End()
		pass(settleTime)
		app.head.Add(1)
		pass(pollInterval + recheckInterval)
		s.config.Lull.Begin()
		s.Take(t.Context(), app.order("ann"))
		if s.Ready() != 2 || app.made.Load() != 4 {
			t.Errorf("%d are ready and %d were made, want 2 and 4", s.Ready(), app.made.Load())
		}
	})
}

func TestAFailingRemoteIsAskedLessAndLessAndCostsNoSpare(t *testing.T) {
	withStock(t, sparesConfig(1), func(t *testing.T, s stock, app *fakeRepo) {
		s.use(app.order("ann"), 1)
		app.failing.Store(true)
		pass(30 * time.Minute)
		if tries := app.tries.Load(); tries < 3 || tries > 12 {
			t.Errorf("the remote was asked %d times", tries)
		}
		s.want(app, 1)
	})
}

func TestAJobWaitsForAHalfMadeSpareAndLeavesItIfItIsStopped(t *testing.T) {
	withStock(t, sparesConfig(1), func(t *testing.T, s stock, app *fakeRepo) {
		s.NoteUse(app.order("ann"))
		pass(fillTime / 2)
		s.config.Lull.Begin() // The job itself is urgent, and must not hold up what it waits for.
		asked := time.Now()
		stopped, cancel := context.WithTimeout(t.Context(), fillTime/4)
		defer cancel()
		if s.Take(stopped, app.order("ann")) != nil {
			t.Fatal("a stopped job got a spare")
		}
		if s.Take(t.Context(), app.order("bob")) == nil || time.Since(asked) > fillTime/2+startTime {
			t.Errorf("the job got no spare, or only after %v", time.Since(asked))
		}
	})
}

func TestRunEndsWithoutFinishingASpare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		spares := NewSpares(f.Pool, sparesConfig(1))
		stop := background(t, spares.Run)
		spares.NoteUse((&fakeRepo{name: "app"}).order("ann"))
		pass(fillTime / 2)
		asked := time.Now()
		stop()
		if dirs, _ := f.config.WorkerDir.Dirs(); len(dirs) != 0 || time.Since(asked) > 0 {
			t.Errorf("%d directories are left after %v", len(dirs), time.Since(asked))
		}
	})
}

func TestAJobGivesUpOnASpareThatIsStuck(t *testing.T) {
	withStock(t, sparesConfig(1), func(t *testing.T, s stock, app *fakeRepo) {
		app.hanging.Store(true)
		s.use(app.order("ann"), 1)
		job, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if s.Take(job, app.order("ann")) != nil || job.Err() != nil {
			t.Error("the job has no time left to make a workspace of its own")
		}
	})
}

func TestNoSpareIsTriedIfTheJobsOwnWorkspaceShowsThatNoneFits(t *testing.T) {
	config := sparesConfig(8)
	config.FreeBytes = func() int64 { return fillBytes }
	withStock(t, config, func(t *testing.T, s stock, app *fakeRepo) {
		own := s.f.AcquireNew()
		defer s.f.Evict(own)
		testenv.Write(t, filepath.Join(own.Dir.Work(), "file"), string(make([]byte, fillBytes)))
		order := app.order("ann")
		order.Example = &own.Dir
		s.use(order, 1)
		if app.tries.Load() != 0 {
			t.Error("a spare has filled the disk")
		}
	})
}
