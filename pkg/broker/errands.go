package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// errandsAtOnce is how many errands of one queue a process runs concurrently.
	errandsAtOnce = 32
	// A failed errand is tried again after a quarter of the time that it has been failing for, within these bounds.
	shortestRetry = time.Second
	longestRetry  = time.Hour
	// retryPatience is how long an errand may fail before it is dropped.
	retryPatience = 3 * 24 * time.Hour
)

// ErrandFunc does an errand. It returns what is left to do, with its queue and its due time, or nil.
// After an error, the errand is tried again as it was.
type ErrandFunc func(context.Context, job.Errand) (*job.Errand, error)

// Postponement is an ErrandFunc's error when the other side has said how long to stay away.
type Postponement struct {
	Cause error
	Until time.Time
}

func (p *Postponement) Error() string { return p.Cause.Error() }

// RunErrands does a queue's errands as they fall due, until ctx ends. Any number of processes may run it at once.
func (b *Broker) RunErrands(ctx context.Context, queue job.Queue, do ErrandFunc) {
	news := make(chan struct{}, 1)
	wake := func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	if stop, err := b.bus.OnErrand(queue, wake); err == nil { // Otherwise the next poll finds them.
		defer stop()
	}
	slots := make(chan struct{}, errandsAtOnce)
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		prefix := errandQueuePrefix(queue)
		end := prefix + oldestFirst(time.Now().Add(time.Microsecond))
		due, _ := b.store.Keys(ctx, prefix, end, errandsAtOnce) // The sweeper logs outages.
		for _, key := range due {
			slots <- struct{}{}
			errand := b.claimErrand(ctx, queue, lastPart(key))
			if errand == nil {
				<-slots
				continue
			}
			running.Go(func() {
				defer wake() // More may be due than one query returns.
				defer func() { <-slots }()
				b.runErrand(ctx, *errand, do)
			})
		}
		select {
		case <-ctx.Done():
		case <-news:
		case <-time.After(b.options.Lease / 10):
		}
	}
}

// claimErrand returns nil if another process was first.
func (b *Broker) claimErrand(ctx context.Context, queue job.Queue, id string) *job.Errand {
	token := job.NewToken()
	var errand *job.Errand
	err := b.update(ctx, func(t *txn) error {
		errand = t.errand(id)
		if errand != nil && errand.Queue == queue && !errand.Due.After(t.now) {
			errand.Token = token
			errand.Woken = false
			errand.Due = t.now.Add(b.options.Lease)
		}
		return nil
	})
	if err != nil || errand == nil || errand.Token != token {
		return nil
	}
	return errand
}

// updateErrand changes an errand that is still held with its token, and otherwise fails with ErrFenced.
func (b *Broker) updateErrand(ctx context.Context, held job.Errand, change func(*txn, *job.Errand)) error {
	return b.update(ctx, func(t *txn) error {
		errand := t.errand(held.ID)
		if errand == nil || errand.Token != held.Token {
			return ErrFenced
		}
		change(t, errand)
		return nil
	})
}

func (b *Broker) runErrand(ctx context.Context, held job.Errand, do ErrandFunc) {
	working, stop := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer stop()
		b.holdErrand(working, held)
	})
	next, failure := doSafely(working, held, do)
	stop()
	renewing.Wait()

	switch {
	case failure != nil && ctx.Err() != nil:
		next = &held
		next.Due = time.Now() // This process is stopping, and another may go on at once.
	case failure != nil:
		next = afterFailure(ctx, held, failure)
	case next != nil:
		next.FailingSince = time.Time{}
	}
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	// If this is not committed, the errand is done again when its lease is over.
	_ = b.updateErrand(saving, held, func(t *txn, errand *job.Errand) {
		if next == nil {
			t.setErrand(held.ID, nil)
			return
		}
		wasWoken := errand.Woken
		*errand = *next
		errand.Token = ""
		if wasWoken {
			errand.Due = t.now
		}
	})
}

// holdErrand renews a lease until ctx ends, or until the errand may be another's.
func (b *Broker) holdErrand(ctx context.Context, held job.Errand) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(b.options.Lease / 3):
		}
		renewing, cancel := context.WithTimeout(ctx, b.options.Lease/2)
		err := b.updateErrand(renewing, held, func(t *txn, errand *job.Errand) { errand.Due = t.now.Add(b.options.Lease) })
		cancel()
		if err != nil {
			return
		}
	}
}

func doSafely(ctx context.Context, errand job.Errand, do ErrandFunc) (next *job.Errand, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("an errand has hit a bug: %v", value)
		}
	}()
	return do(ctx, errand)
}

// afterFailure returns the errand as it is to be tried again, or nil if it has failed for too long.
func afterFailure(ctx context.Context, errand job.Errand, failure error) *job.Errand {
	now := time.Now()
	if errand.FailingSince.IsZero() {
		errand.FailingSince = now
		slog.WarnContext(ctx, "an errand has failed, and will be tried again", "errand", errand.ID, "error", failure)
	}
	age := now.Sub(errand.FailingSince)
	if age > retryPatience {
		slog.ErrorContext(ctx, "an errand is given up", "errand", errand.ID, "error", failure)
		return nil
	}
	delay := max(age/4, shortestRetry)
	if told, ok := errors.AsType[*Postponement](failure); ok {
		delay = max(delay, told.Until.Sub(now))
	}
	errand.Due = now.Add(min(delay, longestRetry))
	return &errand
}
