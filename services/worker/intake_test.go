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
		hasQueued:  func(context.Context) bool { return f.queued },
		diskIsFull: func() bool { return f.diskFull },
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

func TestAFullIntakeRefusesWorkUnlessItIsPinnedOrAlreadyHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUpIntake(t)
		got := []bool{
			f.take(t.Context(), bus.Work{JobID: "first"}),
			f.take(t.Context(), bus.Work{JobID: "first"}),
			f.take(t.Context(), bus.Work{JobID: "second"}),
			f.take(t.Context(), bus.Work{JobID: "pinned", Pinned: true}),
		}
		if want := []bool{true, true, false, true}; !slices.Equal(got, want) {
			t.Errorf("take returned %v, want %v", got, want)
		}
		f.wantBegun(t, "first")
		time.Sleep(jobTime)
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
		f.wantBegun(t, "first", "pinned")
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
				f.take(jobs, bus.Work{JobID: "waiting", Pinned: true})

				began := time.Now()
				f.close()
				if f.take(jobs, bus.Work{JobID: "late", Pinned: true}) {
					t.Error("a closed intake took a job")
				}
				f.drain(hurry, test.limit, stopJobs)
				if took := time.Since(began); took != test.want {
					t.Errorf("the drain took %v, want %v", took, test.want)
				}
				f.wantBegun(t, "running")
			})
		})
	}
}
