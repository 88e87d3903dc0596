package budget

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	mib   = 1 << 20
	total = 700 * mib
)

func admit(t *testing.T, b *Budget, caller string) (context.Context, *Call) {
	t.Helper()
	ctx, call, err := b.Admit(t.Context(), caller)
	testenv.Must(t, err)
	t.Cleanup(call.End)
	return ctx, call
}

// hold makes a call that holds memory.
func hold(t *testing.T, b *Budget, caller string, size int64) *Call {
	t.Helper()
	ctx, call := admit(t, b, caller)
	start := time.Now()
	_, err := Reserve(ctx, size)
	testenv.Must(t, err)
	if waited := time.Since(start); waited > 0 {
		t.Fatalf("%s waited %v for %d bytes", caller, waited, size)
	}
	return call
}

// reserveLater makes a call that asks for memory, and returns once that has it or waits.
func reserveLater(t *testing.T, b *Budget, caller string, size int64) <-chan error {
	ctx, _ := admit(t, b, caller)
	result := make(chan error, 1)
	go func() {
		_, err := Reserve(ctx, size)
		result <- err
	}()
	synctest.Wait()
	return result
}

func wantBusy(t *testing.T, err error) {
	t.Helper()
	if err == nil || job.AsError(err, "").Code != job.Busy {
		t.Errorf("got %v, want busy", err)
	}
}

func TestACallWaitsForMemoryAndIsThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(total)
		first := hold(t, b, "ann", 1<<40) // more than there is, so it runs alone
		granted := reserveLater(t, b, "bob", b.work.large.size)
		refused := reserveLater(t, b, "cyd", 5*mib)
		if !first.IsInTheWay() || len(granted) > 0 {
			t.Fatal("nobody waits for the first call")
		}
		start := time.Now()
		first.End()
		testenv.Must(t, <-granted)
		wantBusy(t, <-refused)
		if waited := time.Since(start); waited != MaxWait {
			t.Errorf("the refusal took %v", waited)
		}
	})
}

func TestNeitherLargeCallsNorOneCallerHoldUpTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(total)
		anns := hold(t, b, "ann", 8*mib)
		var last <-chan error
		for range 20 {
			last = reserveLater(t, b, "ann", 8*mib)
		}
		hold(t, b, "ann", largestSmallWork)
		bobs := hold(t, b, "bob", 8*mib)
		if !anns.IsInTheWay() || bobs.IsInTheWay() {
			t.Error("calls that are over their caller's share must hurry that caller's other calls, and only those")
		}
		wantBusy(t, <-last)
	})
}

func TestACallThatHoldsMemoryNeverWaitsForMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(total)
		hold(t, b, "bob", b.work.large.size)
		ctx, _ := admit(t, b, "ann")
		_, err := Reserve(ctx, mib)
		testenv.Must(t, err)
		start := time.Now()
		_, err = Reserve(ctx, 5*mib)
		wantBusy(t, err)
		if time.Since(start) > 0 {
			t.Error("it waited")
		}
	})
}

func TestRunBeginsAgainWithWhatItHasLearnt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(total)
		time.AfterFunc(time.Second, hold(t, b, "bob", b.work.large.size).End)
		ctx, _ := admit(t, b, "ann")
		runs := 0
		memory, err := Run(ctx, func(memory *Reservation) error {
			runs++
			testenv.Must(t, memory.Grow(3*mib))
			defer memory.Shrink(3 * mib)
			_ = memory.Grow(8 * mib) // Run must notice even if the work does not
			return nil
		})
		testenv.Must(t, err)
		if runs != 2 || memory.Size() != 8*mib || b.work.used() != 8*mib {
			t.Errorf("after %d runs, it has %d bytes and the pools count %d", runs, memory.Size(), b.work.used())
		}
	})
}

func TestWaitingCallsHoldNoMemoryAndLeaveRoomForOthers(t *testing.T) {
	b := New(total)
	beginWait := func(caller string) error {
		ctx, call := admit(t, b, caller)
		testenv.Must(t, call.ReserveRequest(ctx, mib))
		ReleaseRequest(ctx)
		err := BeginWait(ctx, 1)
		if err != nil {
			call.End()
		}
		return err
	}
	waiting := 0
	for beginWait("ann") == nil {
		waiting++
	}
	if waiting != b.MaxWaitingCalls() || waiting < 5000 || b.work.used() != 0 {
		t.Errorf("%d calls wait with %d bytes, and the stated limit is %d", waiting, b.work.used(), b.MaxWaitingCalls())
	}
	testenv.Must(t, beginWait("bob"))
	for beginWait(fmt.Sprint("caller", waiting)) == nil {
		waiting++
	}
	admit(t, b, "ann") // as for kill_job
}

func TestCallsStayWithinTheBudgetAndAllEnd(t *testing.T) {
	testenv.SeedRapid(t)
	sizes := rapid.SliceOfN(rapid.Int64Range(0, 40*mib), 1, 3)
	rapid.Check(t, func(rt *rapid.T) {
		calls := rapid.SliceOfN(sizes, 1, 20).Draw(rt, "calls")
		synctest.Test(t, func(t *testing.T) {
			b := New(total)
			var running sync.WaitGroup
			for i, steps := range calls {
				ctx, call := admit(t, b, fmt.Sprint("caller", i%3))
				running.Go(func() {
					defer call.End()
					if err := runSteps(ctx, call, steps); err != nil {
						t.Errorf("a call that takes milliseconds got %v", err)
					}
				})
			}
			running.Wait()
			if b.InUse() != 0 || len(b.work.large.byCaller) != 0 {
				t.Errorf("%d bytes are left", b.InUse())
			}
		})
	})
}

// runSteps receives a request, and then does work that grows in steps.
func runSteps(ctx context.Context, call *Call, steps []int64) error {
	upload, err := call.ReserveUpload(ctx, steps[0]/4)
	if err != nil {
		return err
	}
	time.Sleep(time.Millisecond)
	if err := call.ReserveRequest(ctx, steps[0]); err != nil {
		return err
	}
	upload.Release()
	ReleaseRequest(ctx)
	_, err = Run(ctx, func(memory *Reservation) error {
		for _, size := range steps {
			if err := memory.Grow(size); err != nil {
				return err
			}
			time.Sleep(time.Millisecond)
		}
		return nil
	})
	call.budget.mu.Lock()
	defer call.budget.mu.Unlock()
	if free := call.budget.work.large.free(); free < 0 {
		return fmt.Errorf("a pool with %d bytes free", free)
	}
	return err
}

func TestGarbageMayDoubleOnlyWhatIsNotTheCalls(t *testing.T) {
	for _, test := range []struct{ live, calls, wantGarbage int64 }{
		{live: 5, calls: 0, wantGarbage: 32},
		{live: 400, calls: 0, wantGarbage: 400},
		{live: 400, calls: 400, wantGarbage: 50},
		{live: 400, calls: 320, wantGarbage: 120},
	} {
		if got := memoryLimit(test.live*mib, 0, test.calls*mib)/mib - test.live; got != test.wantGarbage {
			t.Errorf("%+v allows %d MiB of garbage", test, got)
		}
	}
}
