package backend

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

const (
	leaseKey = "maintenance"
	// leaseTime is how long deletions stay paused after the holder has died, and how long an outage of the store it survives.
	leaseTime     = 30 * time.Second
	renewInterval = 2 * time.Second
	// clockMargin is how much earlier than the others the holder takes its lease to have ended, since their clocks may be ahead.
	clockMargin = 5 * time.Second
)

var errLeaseLost = errors.New("it lost its lease, as after an outage of the store or a long pause: run it again")

// leaseRecord is what the store holds under leaseKey.
type leaseRecord struct {
	Holder string `json:"holder"`
	// Purpose is a noun for people, such as "a backup".
	Purpose string    `json:"purpose"`
	Until   time.Time `json:"until"`
}

func (r leaseRecord) isHeld() bool { return time.Now().Before(r.Until) }

func readLease(ctx context.Context, s store.Store) (leaseRecord, store.Version, error) {
	var record leaseRecord
	version, err := readJSON(ctx, s, leaseKey, &record)
	return record, version, err
}

// Lease is the right to copy or move the deployment's blobs. One process at a time has it, and meanwhile no other deletes a blob.
type Lease struct {
	store           store.Store
	holder, purpose string

	mu sync.Mutex
	// until is a wall-clock time, since the monotonic clock stands still while a machine sleeps.
	until time.Time
}

// WithLease runs work under the lease, and cancels its context if the lease is lost. It succeeds only if the lease held throughout.
// It waits for the lease of a holder that has died, and refuses if the holder is alive.
func (p Parts) WithLease(ctx context.Context, purpose string, work func(context.Context, *Lease) error) error {
	lease := &Lease{store: p.Store, holder: job.NewToken(), purpose: purpose}
	if err := lease.acquire(ctx); err != nil {
		return err
	}
	defer lease.release(context.WithoutCancel(ctx))

	leased, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		lease.keepRenewing(leased)
		cancel()
	})
	err := work(leased, lease)
	cancel()
	renewing.Wait()
	if err == nil {
		lease.renew(ctx) // This finds out whether the store has lost the lease since the last renewal.
	}
	if lost := lease.Check(); lost != nil {
		return lost
	}
	return err
}

// Check fails if the lease may have lapsed.
func (l *Lease) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.until.Add(-clockMargin)) {
		return fmt.Errorf("%s has stopped: %w", l.purpose, errLeaseLost)
	}
	return nil
}

func (l *Lease) acquire(ctx context.Context) error {
	var firstSeen store.Version
	for {
		current, version, err := readLease(ctx, l.store)
		switch {
		case err != nil:
			return err
		case !current.isHeld():
			if err := l.write(ctx, version); !errors.Is(err, store.ErrConflict) {
				return err
			}
			continue
		case firstSeen != "" && version != firstSeen:
			return fmt.Errorf("%s is running: try again when it has ended", current.Purpose)
		}
		firstSeen = version
		if err := pause(ctx, renewInterval/4); err != nil {
			return err
		}
	}
}

// keepRenewing returns when ctx ends or the lease has lapsed.
func (l *Lease) keepRenewing(ctx context.Context) {
	for pause(ctx, renewInterval) == nil && l.Check() == nil {
		l.renew(ctx)
	}
}

// renew extends the lease, or ends it if the store no longer has it. After a failure, it lasts as long as it would have.
func (l *Lease) renew(ctx context.Context) {
	current, version, err := readLease(ctx, l.store)
	if err != nil {
		return
	}
	if current.Holder != l.holder {
		l.setUntil(time.Time{})
		return
	}
	_ = l.write(ctx, version) // The next round tries again.
}

// write takes the lease, or extends it. An extension that lands after the lease has lapsed does not count.
func (l *Lease) write(ctx context.Context, version store.Version) error {
	record := leaseRecord{Holder: l.holder, Purpose: l.purpose, Until: time.Now().Add(leaseTime).UTC()}
	if err := replaceJSON(ctx, l.store, leaseKey, version, record); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.until.IsZero() || time.Now().Before(l.until.Add(-clockMargin)) {
		l.until = record.Until
	}
	return nil
}

func (l *Lease) setUntil(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = until
}

// release lets deletions go on at once. If it fails, the lease lapses.
func (l *Lease) release(ctx context.Context) {
	current, version, err := readLease(ctx, l.store)
	if err != nil || current.Holder != l.holder {
		return
	}
	expected := map[string]store.Version{leaseKey: version}
	_ = l.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Expect: expected, Delete: []string{leaseKey}})
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
