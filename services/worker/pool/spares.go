package pool

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/panics"
)

const (
	// A start keeps a core busy, so it waits until no job has begun or ended for quietTime, but at most maxQuietWait.
	quietTime    = 150 * time.Millisecond
	maxQuietWait = 3 * time.Second
	// recheckInterval is how often the spares are checked for instructions and logins that have changed.
	recheckInterval = 10 * time.Second
)

// SparesConfig is what Spares are made from.
type SparesConfig struct {
	// Agent names the agent in logs.
	Agent string
	// Count is how many spares to keep.
	Count int
	// Keys are those to start spares for until jobs have shown which they use. The likeliest comes last.
	Keys []launcher.Key
	// QuietFor returns how long ago a job last began or ended.
	QuietFor   func() time.Duration
	DiskIsFull func() bool
}

// Spares keeps CLIs started ahead for new conversations, under the keys that were used last.
// It is safe for concurrent use.
type Spares[P Process] struct {
	pool   *Pool[P]
	config SparesConfig
	// wake tells Run that a spare has been asked for.
	wake chan struct{}

	mu sync.Mutex
	// recentKeys has the most recently used key first.
	recentKeys []launcher.Key
	ready      []spare[P]
	// pending is the spare that is starting, until a job begins to wait for it.
	pending *pendingSpare
}

// spare holds its entry from the pool until a job takes it.
type spare[P Process] struct {
	key   launcher.Key
	entry *Entry[P]
}

// isUsable reports whether the spare is still as good as a CLI that started now.
func (s spare[P]) isUsable() bool { return s.entry.Serves(s.key) && s.entry.CLI.Fresh() }

type pendingSpare struct {
	key launcher.Key
	// done closes when the spare is ready or has failed.
	done chan struct{}
}

// NewSpares starts nothing. Run does that.
func NewSpares[P Process](pool *Pool[P], config SparesConfig) *Spares[P] {
	s := &Spares[P]{pool: pool, config: config, wake: make(chan struct{}, 1)}
	for _, key := range config.Keys {
		s.noteUse(key)
	}
	return s
}

// noteUse must be called with mu held.
func (s *Spares[P]) noteUse(key launcher.Key) {
	others := slices.DeleteFunc(s.recentKeys, func(recent launcher.Key) bool { return recent == key })
	keys := slices.Insert(others, 0, key)
	s.recentKeys = keys[:min(len(keys), s.config.Count)]
}

// Take returns an acquired entry whose CLI serves the key, or nil if there is no such spare.
// It waits for one that is starting, since that is ready sooner than a new one would be.
func (s *Spares[P]) Take(ctx context.Context, key launcher.Key) *Entry[P] {
	defer s.wakeUp()
	taken, started := s.takeReady(key)
	if started != nil {
		select {
		case <-started:
			taken, _ = s.takeReady(key)
		case <-ctx.Done():
		}
	}
	if taken.entry != nil && !taken.isUsable() {
		s.pool.Evict(taken.entry)
		return nil
	}
	return taken.entry
}

// takeReady returns a ready spare for the key. If there is none but one is starting, it returns a channel that closes
// when that start has ended. Only one caller gets the channel.
func (s *Spares[P]) takeReady(key launcher.Key) (taken spare[P], started <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteUse(key)
	if i := slices.IndexFunc(s.ready, func(ready spare[P]) bool { return ready.key == key }); i >= 0 {
		taken = s.ready[i]
		s.ready = slices.Delete(s.ready, i, i+1)
		return taken, nil
	}
	if s.pending != nil && s.pending.key == key {
		started = s.pending.done
		s.pending = nil
	}
	return spare[P]{}, started
}

func (s *Spares[P]) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run starts and replaces spares until ctx ends, and then evicts those that are left.
func (s *Spares[P]) Run(ctx context.Context) {
	defer s.evictAll()
	for ctx.Err() == nil {
		s.waitForQuiet(ctx)
		if started := s.refill(ctx); started {
			continue
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(recheckInterval):
		}
	}
}

func (s *Spares[P]) waitForQuiet(ctx context.Context) {
	deadline := time.Now().Add(maxQuietWait)
	for ctx.Err() == nil && s.config.QuietFor() < quietTime && time.Now().Before(deadline) {
		time.Sleep(quietTime / 3)
	}
}

// refill evicts the spares that are stale or no longer wanted, and starts at most one. It reports whether it started one.
func (s *Spares[P]) refill(ctx context.Context) bool {
	unwanted, missing := s.reconcile()
	for _, spare := range unwanted {
		s.pool.Evict(spare.entry)
	}
	for _, key := range missing {
		if s.start(ctx, key) {
			return true
		}
	}
	return false
}

// reconcile takes the unwanted spares off the ready list, and returns them with a key for each spare that is missing.
// If there are fewer recent keys than spares, a key gets several.
func (s *Spares[P]) reconcile() (unwanted []spare[P], missing []launcher.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.recentKeys) > 0 {
		for i := range s.config.Count {
			missing = append(missing, s.recentKeys[i%len(s.recentKeys)])
		}
	}
	var kept []spare[P]
	for _, spare := range s.ready {
		if i := slices.Index(missing, spare.key); i >= 0 && spare.isUsable() {
			missing = slices.Delete(missing, i, i+1)
			kept = append(kept, spare)
		} else {
			unwanted = append(unwanted, spare)
		}
	}
	s.ready = kept
	return unwanted, missing
}

// start starts one spare, and reports whether it could.
func (s *Spares[P]) start(ctx context.Context, key launcher.Key) bool {
	if !s.pool.hasRoomForCLI() || s.config.DiskIsFull() {
		return false
	}
	pending := &pendingSpare{key: key, done: make(chan struct{})}
	defer close(pending.done)
	s.setPending(pending)
	defer s.setPending(nil)

	entry := s.pool.AcquireNew()
	if err := panics.Catch(func() error { return s.pool.StartCLI(ctx, entry, key, job.SavedSession{}) }); err != nil {
		slog.DebugContext(ctx, "no spare", "agent", s.config.Agent, "error", err)
		s.pool.Evict(entry)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = append(s.ready, spare[P]{key: key, entry: entry})
	slog.DebugContext(ctx, "spare ready", "agent", s.config.Agent, "permission", key.Permission)
	return true
}

func (s *Spares[P]) setPending(pending *pendingSpare) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = pending
}

func (s *Spares[P]) evictAll() {
	s.mu.Lock()
	left := s.ready
	s.ready = nil
	s.mu.Unlock()
	for _, spare := range left {
		s.pool.Evict(spare.entry)
	}
}
