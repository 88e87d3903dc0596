package worker

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
)

const jobTime = time.Minute

// intakeFixture is an intake with one slot. Its jobs run for jobTime, unless they are stopped.
type intakeFixture struct {
	*intake
	queued   bool
	diskFull bool

	mu    sync.Mutex
	began []string
}

func setUpIntake(t *testing.T) *intakeFixture {
	f := &intakeFixture{}
	f.intake = newIntake(intakeConfig{
		slots: 1,
		execute: func(ctx context.Context, work bus.Work, slot slot) {
			f.mu.Lock()
			f.began = append(f.began, work.JobID)
			f.mu.Unlock()
			select {
			case <-time.After(jobTime):
			case <-slot.stopRequested:
			case <-ctx.Done():
			}
		},
		hasQueued: func(context.Context) bool { return f.queued },
		isAble:    func() bool { return !f.diskFull },
	})
	t.Cleanup(f.tasks.Wait)
	return f
}

func (f *intakeFixture) wantBegun(t *testing.T, jobIDs ...string) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.began, jobIDs) {
		t.Errorf("the jobs %q have begun, want %q", f.began, jobIDs)
	}
}

func (f *intakeFixture) wantNextPinned(t *testing.T, jobID string) {
	t.Helper()
	if next, _ := f.nextPinned(); next.JobID != jobID {
		t.Errorf("the next pinned job is %q, want %q", next.JobID, jobID)
	}
}

func TestAFullIntakeRefusesWorkUnlessItIsPinnedOrAlreadyHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUpIntake(t)
		pinned := bus.Work{JobID: "pinned", Pinned: true}
		got := []bool{
			f.takeOffer(t.Context(), bus.Work{JobID: "first"}),
			f.takeOffer(t.Context(), bus.Work{JobID: "first"}),
			f.takeOffer(t.Context(), bus.Work{JobID: "second"}),
			f.takeOffer(t.Context(), pinned),
			f.takeOffer(t.Context(), pinned),
		}
		if want := []bool{true, true, false, true, true}; !slices.Equal(got, want) {
			t.Errorf("takeOffer returned %v, want %v", got, want)
		}
		f.waitForRoom(t.Context())
		if f.takeOffer(t.Context(), bus.Work{JobID: "late"}) {
			t.Error("an offer got ahead of pinned work")
		}
		f.wantNextPinned(t, "pinned")
		f.take(t.Context(), pinned)
		f.wantNextPinned(t, "")
		f.wantBegun(t, "first", "pinned")
	})
}

func TestAnOfferDoesNotGetAheadOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUpIntake(t)
		if !f.takeOffer(t.Context(), bus.Work{JobID: "first"}) {
			t.Fatal("an offer was refused although the queue is empty")
		}
		f.queued = true // This work came while the slot was taken.
		f.waitForRoom(t.Context())
		if f.takeOffer(t.Context(), bus.Work{JobID: "late"}) {
			t.Error("an offer got ahead of queued work")
		}
		f.takeOffer(t.Context(), bus.Work{JobID: "pinned", Pinned: true})
		f.wantNextPinned(t, "pinned")
		f.wantBegun(t, "first")
	})
}

func TestWaitingWorkGetsASlotOnlyAfterItsJobsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake(intakeConfig{slots: 1, execute: func(_ context.Context, _ bus.Work, slot slot) {
			slot.free()
			time.Sleep(time.Second)
			slot.handOn()
			time.Sleep(jobTime)
		}})
		began := time.Now()
		in.take(t.Context(), bus.Work{JobID: "first"})
		synctest.Wait()
		in.waitForRoom(t.Context())
		if took := time.Since(began); took != time.Second {
			t.Errorf("there was room after %v, want 1s", took)
		}
		in.tasks.Wait()
	})
}

func TestPinnedWorkThatGivesUpItsSlotWaitsHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &intakeFixture{}
		f.intake = newIntake(intakeConfig{slots: 2, execute: func(_ context.Context, _ bus.Work, slot slot) { slot.giveUp() }})
		f.take(t.Context(), bus.Work{JobID: "any"})
		synctest.Wait()
		f.take(t.Context(), bus.Work{JobID: "pinned", Pinned: true})
		f.tasks.Wait()
		f.wantNextPinned(t, "pinned")
	})
}

func TestAFullDiskRefusesAllOffersButPinnedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUpIntake(t)
		f.diskFull = true
		f.takeOffer(t.Context(), bus.Work{JobID: "any"})
		f.takeOffer(t.Context(), bus.Work{JobID: "pinned", Pinned: true})
		f.wantBegun(t, "pinned")
	})
}

func TestAStopRequestReachesOnlyItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUpIntake(t)
		f.take(t.Context(), bus.Work{JobID: "ours"})
		f.requestStop("another")
		synctest.Wait()
		if f.running() != 1 {
			t.Fatal("the job ended at another's request")
		}
		f.requestStop("ours")
		synctest.Wait()
		if f.running() != 0 {
			t.Error("the job is still running")
		}
	})
}

func TestASlotIsFreeBeforeItsJobReturnsAndAfterAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake(intakeConfig{slots: 1, execute: func(_ context.Context, work bus.Work, slot slot) {
			if work.JobID == "panics" {
				panic("a bug")
			}
			slot.free()
			time.Sleep(jobTime)
		}})
		for _, id := range []string{"panics", "commits", "next"} {
			if !in.take(t.Context(), bus.Work{JobID: id}) {
				t.Errorf("there was no room for the job %q", id)
			}
			synctest.Wait()
		}
		in.tasks.Wait()
	})
}

func TestADrainWaitsForRunningJobsAndStartsNoOthers(t *testing.T) {
	for name, test := range map[string]struct{ limit, hurryAfter, want time.Duration }{
		"the job ends in time": {limit: time.Hour, hurryAfter: time.Hour, want: jobTime},
		"the limit is reached": {limit: 20 * time.Second, hurryAfter: time.Hour, want: 20 * time.Second},
		"a second signal":      {limit: time.Hour, hurryAfter: time.Second, want: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := setUpIntake(t)
				jobs, stopJobs := context.WithCancel(t.Context())
				defer stopJobs()
				hurry, cancel := context.WithTimeout(t.Context(), test.hurryAfter)
				defer cancel()
				f.take(jobs, bus.Work{JobID: "running"})
				f.takeOffer(jobs, bus.Work{JobID: "waiting", Pinned: true})

				began := time.Now()
				f.close()
				if f.takeOffer(jobs, bus.Work{JobID: "late", Pinned: true}) {
					t.Error("a closed intake took a job")
				}
				f.drain(hurry, test.limit, stopJobs)
				if took := time.Since(began); took != test.want {
					t.Errorf("the drain took %v, want %v", took, test.want)
				}
				f.wantBegun(t, "running")
				f.wantNextPinned(t, "")
			})
		})
	}
}
