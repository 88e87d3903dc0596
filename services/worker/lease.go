package worker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// A lease is renewed four times in its length. After a failure, the next try comes much sooner.
const (
	renewalsPerLease = 4
	retriesPerLease  = 50
)

var errLeaseLapsed = job.Errorf(job.WorkerLost, "the worker lost touch with the store during this turn, and stopped it")

// renewer is the part of *broker.Claim that a lease needs.
type renewer interface {
	Lease() time.Duration
	Renew(context.Context) (stop *job.Error, err error)
}

// lease renews a claim in the background. It stops the job when a renewal shows that somebody has asked for that.
// It also stops the job when the claim has run out, since another worker may then have the conversation.
type lease struct {
	claim   renewer
	stopJob func(cause error)
	// expiry is when the claim runs out unless it is renewed, and lapse stops the job then.
	expiry atomic.Pointer[time.Time]
	lapse  *time.Timer
	cancel context.CancelFunc
	done   chan struct{}
}

// startLease keeps a claim that was asked for at claimedAt, until end is called. A value on renewNow brings the next
// renewal forward.
func startLease(ctx context.Context, claim renewer, claimedAt time.Time, renewNow <-chan struct{}, stopJob func(cause error)) *lease {
	ctx, cancel := context.WithCancel(ctx)
	expiry := claimedAt.Add(claim.Lease())
	l := &lease{
		claim:   claim,
		stopJob: stopJob,
		lapse:   time.AfterFunc(time.Until(expiry), func() { stopJob(errLeaseLapsed) }),
		cancel:  cancel,
		done:    make(chan struct{}),
	}
	l.expiry.Store(&expiry)
	go func() {
		defer close(l.done)
		if err := panics.Catch(func() error { return l.keepRenewing(ctx, renewNow) }); err != nil {
			stopJob(job.AsError(err, job.WorkerLost))
		}
	}()
	return l
}

// keepRenewing returns nil when ctx ends, and an error when the job has been taken away.
func (l *lease) keepRenewing(ctx context.Context, renewNow <-chan struct{}) error {
	delay := l.claim.Lease() / renewalsPerLease
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-renewNow:
		case <-time.After(delay):
		}
		err := l.renew(ctx)
		switch {
		case errors.Is(err, broker.ErrFenced):
			return errLeaseLapsed
		case err != nil:
			delay = l.claim.Lease() / retriesPerLease
		default:
			delay = l.claim.Lease() / renewalsPerLease
		}
	}
}

func (l *lease) renew(ctx context.Context) error {
	// The new lease counts from before the call, since the store may have started it at any moment after that.
	expiry := time.Now().Add(l.claim.Lease())
	stopCause, err := l.claim.Renew(ctx)
	if err != nil {
		return err
	}
	l.expiry.Store(&expiry)
	l.lapse.Reset(time.Until(expiry))
	if stopCause != nil {
		l.stopJob(stopCause)
	}
	return nil
}

// check fails if the lease has run out. It reads the clock, and so is right even before the lapse timer has fired.
func (l *lease) check() error {
	if time.Now().After(*l.expiry.Load()) {
		return errLeaseLapsed
	}
	return nil
}

// end stops renewing, and waits for a renewal that is under way.
func (l *lease) end() {
	l.cancel()
	<-l.done
	l.lapse.Stop()
}
