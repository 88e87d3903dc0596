package worker

import (
	"context"
	"errors"
	"sync"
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
	Renew(context.Context) (broker.Renewal, error)
}

// lease renews a claim in the background. It stops the job when a renewal shows that somebody has asked for that, or that the
// job has been taken away. A lease that has only lapsed stops nothing: the job waits, and goes on if nobody has taken it.
type lease struct {
	claim   renewer
	stopJob func(cause error)
	mail    chan<- struct{}
	// wake brings the next renewal forward.
	wake   chan struct{}
	cancel context.CancelFunc
	done   chan struct{}

	mu sync.Mutex
	// expiry is when the claim runs out unless it is renewed. renewed is closed and replaced when it changes.
	expiry  time.Time
	renewed chan struct{}
	// lapse is nil unless stopOnLapse has been called.
	lapse *time.Timer
}

// startLease keeps a claim that was asked for at claimedAt, until end is called. A request to stop brings the next
// renewal forward, and a renewal that finds a message announces that.
func startLease(ctx context.Context, claim renewer, claimedAt time.Time, slot slot, stopJob func(cause error)) *lease {
	ctx, cancel := context.WithCancel(ctx)
	l := &lease{
		claim:   claim,
		stopJob: stopJob,
		mail:    slot.mail,
		wake:    make(chan struct{}, 1),
		cancel:  cancel,
		done:    make(chan struct{}),
		expiry:  claimedAt.Add(claim.Lease()),
		renewed: make(chan struct{}),
	}
	go func() {
		defer close(l.done)
		if err := panics.Catch(func() error { return l.keepRenewing(ctx, slot.stopRequested) }); err != nil {
			l.setExpiry(time.Time{})
			stopJob(job.AsError(err, job.WorkerLost))
		}
	}()
	return l
}

// stopOnLapse has the job stopped as soon as the claim runs out.
func (l *lease) stopOnLapse() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lapse = time.AfterFunc(time.Until(l.expiry), func() { l.stopJob(errLeaseLapsed) })
}

// keepRenewing returns nil when ctx ends, and an error when the job has been taken away.
func (l *lease) keepRenewing(ctx context.Context, renewNow <-chan struct{}) error {
	delay := l.claim.Lease() / renewalsPerLease
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-renewNow:
		case <-l.wake:
		case <-time.After(delay):
		}
		err := l.renew(ctx)
		switch {
		case errors.Is(err, broker.ErrFenced):
			return errLeaseLapsed
		case err != nil, !l.isHeld():
			delay = l.claim.Lease() / retriesPerLease
		default:
			delay = l.claim.Lease() / renewalsPerLease
		}
	}
}

func (l *lease) renew(ctx context.Context) error {
	// The new lease counts from before the call, since the store may have started it at any moment after that.
	expiry := time.Now().Add(l.claim.Lease())
	renewal, err := l.claim.Renew(ctx)
	if err != nil {
		return err
	}
	if renewal.Stop != nil {
		l.stopJob(renewal.Stop)
	}
	if renewal.HasMail {
		signal(l.mail)
	}
	l.setExpiry(expiry)
	return nil
}

func (l *lease) setExpiry(expiry time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry = expiry
	close(l.renewed)
	l.renewed = make(chan struct{})
	if l.lapse != nil {
		l.lapse.Reset(time.Until(expiry))
	}
}

// isHeld reports whether the claim is known to last. It reads both clocks, since the monotonic one may stand still in a sleep.
func (l *lease) isHeld() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	return now.Before(l.expiry) && now.Round(0).Before(l.expiry)
}

// await blocks until the lease is held, or until ctx ends.
func (l *lease) await(ctx context.Context) error {
	for {
		l.mu.Lock()
		renewed := l.renewed
		l.mu.Unlock()
		if l.isHeld() {
			return nil
		}
		signal(l.wake)
		select {
		case <-renewed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// end stops renewing, and waits for a renewal that is under way.
func (l *lease) end() {
	l.cancel()
	<-l.done
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapse != nil {
		l.lapse.Stop()
	}
}
