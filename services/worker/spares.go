package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

const (
	// A start keeps a core busy, so it waits for a lull in the turns, but not for ever.
	lull        = 150 * time.Millisecond
	lullTimeout = 3 * time.Second
	// Spares are also looked over this often, for instructions and logins that have changed.
	reviewInterval = 10 * time.Second
)

// spares are CLIs started ahead for new contexts, under the launch keys last used.
type spares struct {
	worker *Worker
	wake   chan struct{}

	mu sync.Mutex
	// recent holds the keys, most recently used first.
	recent []launcher.Key
	// ready are held from the pool until a turn takes them or they are dropped.
	ready []*resident
	// starting is closed when the spare for startingKey is ready or has failed.
	starting    chan struct{}
	startingKey launcher.Key
}

func newSpares(w *Worker) *spares {
	s := &spares{worker: w, wake: make(chan struct{}, 1)}
	dir, err := w.launcher.Policy("").Choose(job.Request{}, job.Workspace{})
	for _, permission := range []job.Permission{job.Read, job.Edit} {
		if err == nil && !w.OnlyLocal {
			s.want(w.launcher.KeyFor(job.Request{Permission: cmp.Or(w.Settings.Permission, permission)}, dir, ""))
		}
	}
	return s
}

// want must be called with mu held.
func (s *spares) want(key launcher.Key) {
	s.recent = slices.Insert(slices.DeleteFunc(s.recent, func(k launcher.Key) bool { return k == key }), 0, key)
	s.recent = s.recent[:min(len(s.recent), s.worker.capacity.spares)]
}

// take returns a spare for the key, or nil. One that is on its way is worth waiting for.
func (s *spares) take(ctx context.Context, key launcher.Key) *resident {
	defer signal(s.wake)
	r, starting := s.takeReady(key)
	if starting != nil {
		select {
		case <-starting:
			r, _ = s.takeReady(key)
		case <-ctx.Done():
		}
	}
	if r != nil && (!r.cli.Serves(key) || !r.cli.Fresh()) {
		s.worker.evict(r)
		return nil
	}
	return r
}

func (s *spares) takeReady(key launcher.Key) (r *resident, starting <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.want(key)
	if i := slices.IndexFunc(s.ready, func(r *resident) bool { return r.cli.Key == key }); i >= 0 {
		r = s.ready[i]
		s.ready = slices.Delete(s.ready, i, i+1)
	} else if s.startingKey == key {
		starting = s.starting
		s.startingKey = launcher.Key{} // only one turn waits for it
	}
	return r, starting
}

// refill keeps the spares as they should be, until ctx ends.
func (s *spares) refill(ctx context.Context) {
	for ctx.Err() == nil {
		for waited := time.Now(); s.worker.intake.quietFor() < lull && time.Since(waited) < lullTimeout && ctx.Err() == nil; {
			time.Sleep(lull / 3)
		}
		if slices.ContainsFunc(s.review(), func(key launcher.Key) bool { return s.add(ctx, key) }) {
			continue
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(reviewInterval):
		}
	}
}

// review drops the spares that are no longer wanted, and returns the keys that lack one.
func (s *spares) review() (missing []launcher.Key) {
	var unwanted []*resident
	s.mu.Lock()
	for i := 0; len(s.recent) > 0 && i < s.worker.capacity.spares; i++ {
		missing = append(missing, s.recent[i%len(s.recent)])
	}
	s.ready = slices.DeleteFunc(s.ready, func(r *resident) bool {
		if i := slices.Index(missing, r.cli.Key); i >= 0 && r.cli.Serves(r.cli.Key) && r.cli.Fresh() {
			missing = slices.Delete(missing, i, i+1)
			return false
		}
		unwanted = append(unwanted, r)
		return true
	})
	s.mu.Unlock()
	for _, r := range unwanted {
		s.worker.evict(r)
	}
	return missing
}

// add starts one spare, and reports whether it could.
func (s *spares) add(ctx context.Context, key launcher.Key) bool {
	w := s.worker
	if _, room := w.memoryUse(); room < int64(w.about.MemoryMB)<<20 || w.isFull() {
		return false
	}
	r, _ := w.pool.tryAcquire(w.seat.NewFolder())
	starting := make(chan struct{})
	defer close(starting)
	s.mu.Lock()
	s.starting = starting
	s.startingKey = key
	s.mu.Unlock()

	err := recovered(func() (err error) {
		r.cli, err = w.start(ctx, key, r.folder, job.Checkpoint{})
		return err
	})
	if err != nil {
		slog.DebugContext(ctx, "no spare", "agent", w.about.Name, "error", err)
		s.worker.evict(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startingKey = launcher.Key{}
	if err == nil {
		s.ready = append(s.ready, r)
		slog.DebugContext(ctx, "spare ready", "agent", w.about.Name, "permission", key.Permission)
	}
	return err == nil
}

func (s *spares) dropAll() {
	s.mu.Lock()
	s.recent = nil
	s.mu.Unlock()
	s.review()
}
