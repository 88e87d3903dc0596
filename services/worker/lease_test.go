package worker

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

const leaseLength = 10 * time.Second

// renewFunc is a claim whose renewals the function answers.
type renewFunc func(context.Context) (*job.Error, error)

func (renewFunc) Lease() time.Duration { return leaseLength }

func (f renewFunc) Renew(ctx context.Context) (broker.Renewal, error) {
	stop, err := f(ctx)
	return broker.Renewal{Stop: stop}, err
}

// leased returns the context of a job that was claimed just now, and whose lease is kept until the test ends.
func leased(t *testing.T, renewNow <-chan struct{}, renew renewFunc) (context.Context, *lease) {
	ctx, stop := context.WithCancelCause(t.Context())
	l := startLease(t.Context(), renew, time.Now(), slot{stopRequested: renewNow}, stop)
	t.Cleanup(l.end)
	return ctx, l
}

// wantStopped waits for a job's end, and checks its cause and how long it took.
func wantStopped(ctx context.Context, t *testing.T, cause error, after time.Duration) {
	t.Helper()
	began := time.Now()
	select {
	case <-ctx.Done():
	case <-time.After(time.Hour):
	}
	if got := context.Cause(ctx); !errors.Is(got, cause) || time.Since(began) != after {
		t.Errorf("the job ended with %v after %v, want %v after %v", got, time.Since(began), cause, after)
	}
}

func TestALeaseRidesOutAnOutageThatIsShorterThanItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storeIsBack := time.Now().Add(leaseLength * 9 / 10)
		ctx, l := leased(t, nil, func(context.Context) (*job.Error, error) {
			if time.Now().Before(storeIsBack) {
				return nil, errors.New("the store is down")
			}
			return nil, nil
		})
		time.Sleep(10 * leaseLength)
		if ctx.Err() != nil || !l.isHeld() {
			t.Errorf("the job ended with %v, and holds its lease is %v", context.Cause(ctx), l.isHeld())
		}
	})
}

func TestALeaseCountsFromBeforeItsRenewalAndLapsesWhileOneHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var renewals atomic.Int32
		ctx, l := leased(t, nil, func(ctx context.Context) (*job.Error, error) {
			if renewals.Add(1) == 1 {
				time.Sleep(time.Second)
				return nil, nil
			}
			<-ctx.Done()
			return nil, ctx.Err()
		})
		l.stopOnLapse()
		wantStopped(ctx, t, errLeaseLapsed, leaseLength/renewalsPerLease+leaseLength)
		if l.isHeld() {
			t.Error("the lease is held after its lapse")
		}
	})
}

func TestAJobWaitsOutALapseAndGoesOnIfNobodyHasTakenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storeIsBack := time.Now().Add(3 * leaseLength)
		ctx, l := leased(t, nil, func(context.Context) (*job.Error, error) {
			if time.Now().Before(storeIsBack) {
				return nil, errors.New("the store is down")
			}
			return nil, nil
		})
		time.Sleep(2 * leaseLength)
		if err := l.await(ctx); err != nil || time.Now().Before(storeIsBack) || time.Since(storeIsBack) > leaseLength/retriesPerLease {
			t.Errorf("the wait ended with %v, %v after the store was back", err, time.Since(storeIsBack))
		}
	})
}

func TestAJobThatWasTakenAwayStopsAtTheNextRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := leased(t, nil, func(context.Context) (*job.Error, error) { return nil, broker.ErrFenced })
		wantStopped(ctx, t, errLeaseLapsed, leaseLength/renewalsPerLease)
	})
}

func TestAKillStopsTheJobAtOnceAndTheLeaseLastsWhileItIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		killed := job.Errorf(job.Killed, "by its caller")
		renewNow := make(chan struct{}, 1)
		ctx, l := leased(t, renewNow, func(context.Context) (*job.Error, error) { return killed, nil })
		signal(renewNow)
		wantStopped(ctx, t, killed, 0)
		time.Sleep(3 * leaseLength)
		if !l.isHeld() {
			t.Error("the lease was not kept")
		}
	})
}

func TestAPanicInARenewalStopsOnlyItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := leased(t, nil, func(context.Context) (*job.Error, error) { panic("a bug") })
		<-ctx.Done()
		if cause := job.AsError(context.Cause(ctx), job.CLIError); cause.Code != job.WorkerLost || errors.Is(cause, errLeaseLapsed) {
			t.Errorf("the job ended with %v, want the panic as worker_lost", cause)
		}
	})
}

func TestSavingOutlastsAShutdownByItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs, stopJobs := context.WithTimeout(t.Context(), time.Minute)
		defer stopJobs()
		closing, cancel := outlast(jobs, saveGrace)
		defer cancel()
		wantStopped(closing, t, context.Canceled, time.Minute+saveGrace)
	})
}
