package worker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

var errLeaseLapsed = job.Errorf(job.WorkerLost, "the worker lost touch with the store during this turn, and stopped it")

// keepLease renews the claim until end is called. It stops the turn when the job has been asked
// to stop, or when the lease has run out and another worker may have the context.
func (t *turn) keepLease(ctx context.Context, since time.Time, poke <-chan struct{}) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	lease := t.claim.Lease()
	t.leaseEnd.Store(new(since.Add(lease)))
	lapse := time.AfterFunc(lease-time.Since(since), func() { t.stop(errLeaseLapsed) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := recovered(func() error { return t.renewLease(ctx, poke, lapse) })
		if err != nil {
			t.stop(job.AsError(err, job.WorkerLost))
		}
	}()
	return func() {
		cancel()
		<-done
		lapse.Stop()
	}
}

// renewLease returns nil when ctx ends, and an error when the job has been taken away.
func (t *turn) renewLease(ctx context.Context, poke <-chan struct{}, lapse *time.Timer) error {
	lease := t.claim.Lease()
	for pause := lease / 4; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-poke:
		case <-time.After(pause):
		}
		asked := time.Now()
		switch cause, err := t.claim.Renew(ctx); {
		case errors.Is(err, broker.ErrFenced):
			return errLeaseLapsed
		case err != nil:
			pause = lease / 50
		default:
			pause = lease / 4
			t.leaseEnd.Store(new(asked.Add(lease)))
			lapse.Reset(lease - time.Since(asked))
			if cause != nil {
				t.stop(cause)
			}
		}
	}
}
