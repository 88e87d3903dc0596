package pool

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxFillWait bounds a job's wait for a half-made workspace, which may be stuck at a remote or in the set-up of a commit that
// the job does not need. The job's own workspace then still shares the fetch, and the set-up if that has the same inputs.
const maxFillWait = 10 * time.Second

// SparesConfig is what Spares are made from.
type SparesConfig struct {
	// Agent names the agent in logs.
	Agent string
	// Count is how many spares to keep at most, and MaxOfKind how many of them for one set of repositories.
	Count     int
	MaxOfKind int
	// MaxBytes bounds their files. They also take at most half of the disk's room, of which FreeBytes says what is left.
	MaxBytes   int64
	FreeBytes  func() int64
	DiskIsFull func() bool
	// MaxIdle is how long a job on a repository counts as demand for it.
	MaxIdle time.Duration
	// WithoutCLI makes only the files ahead. A worker with a sandbox container sets it, and still starts one CLI ahead.
	WithoutCLI bool
	Lull       *Lull
}

// Spares keeps directories ready for jobs that have none, each with its CLI started, as the latest jobs have needed them.
// A worker has one for empty folders and one for repositories, since each has its own setting. It is safe for concurrent use.
type Spares[P Process] struct {
	pool   *Pool[P]
	config SparesConfig
	// wake tells Run that there may be something to do.
	wake    chan struct{}
	working sync.WaitGroup

	mu     sync.Mutex
	demand demand[P]
	// spares are those that no job has taken or waits for.
	spares []*spare[P]
	// closed says that Run has ended.
	closed bool
}

// NewSpares starts nothing. Run does that.
func NewSpares[P Process](pool *Pool[P], config SparesConfig) *Spares[P] {
	s := &Spares[P]{pool: pool, config: config, wake: make(chan struct{}, 1)}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.onLeave = append(pool.onLeave, s.wakeUp)
	return s
}

// Keep has as many spares kept as the order's Limit says, whether or not jobs ask for them, and beyond Count.
func (s *Spares[P]) Keep(order Order[P]) {
	defer s.wakeUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand.addStanding(order)
	s.pool.lastAsked.Store(s)
}

// NoteUse asks for spares that suit an order. It is called once a job has shown that the order can be met.
func (s *Spares[P]) NoteUse(order Order[P]) {
	defer s.wakeUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand.noteUse(order)
	s.pool.lastAsked.Store(s)
}

// Take returns an acquired and entered entry that suits an order, or nil if there is none. A workspace may be behind, and its CLI may
// be gone or have another key. Take waits for a spare that is being made, since that is ready sooner than a new one would be.
func (s *Spares[P]) Take(ctx context.Context, order Order[P]) *Entry[P] {
	defer s.wakeUp()
	taken, done := s.takeBest(order)
	if taken == nil {
		return nil
	}
	if done != nil && !s.await(ctx, order, taken, done) {
		return nil
	}
	if s.pool.Enter(ctx, taken.entry) != nil {
		s.giveBack(taken)
		return nil
	}
	if taken.needsReset {
		taken.needsReset = false
		_ = order.Files.Reset(ctx, taken.entry) // If this fails, the spare suits no order.
	}
	if !taken.hasFreshCLI() {
		taken.entry.CloseCLI()
	}
	if !taken.suits(order) {
		s.giveBack(taken)
		return nil
	}
	return taken.entry
}

// giveBack returns a spare that a job cannot use. It may suit another order. If not, it is deleted in the background.
func (s *Spares[P]) giveBack(taken *spare[P]) {
	s.pool.leave(taken.entry)
	s.add(taken)
}

// takeBest takes the spare off the list that would keep a job waiting least. If that is being worked on, it also returns
// a channel that closes when the work has ended.
func (s *Spares[P]) takeBest(order Order[P]) (best *spare[P], done <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version := order.Version
	if k := s.demand.find(order.Kind); k != nil {
		k.noteVersion(order.Version)
		version = k.version
	}
	best = quickest(s.spares, order, version, func(*spare[P]) bool { return true })
	if best == nil {
		return nil, nil
	}
	s.spares = without(s.spares, best)
	if best.work == nil {
		return best, nil
	}
	best.work.hurry()
	return best, best.work.done
}

// await reports whether the work on a spare has ended in time. If not, it leaves the spare to other jobs.
func (s *Spares[P]) await(ctx context.Context, order Order[P], taken *spare[P], done <-chan struct{}) bool {
	if order.Files != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxFillWait)
		defer cancel()
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		s.add(taken)
		return false
	}
}

// Recycle takes over the entry of a job that leaves no conversation, and returns at once. The entry is reset for the same
// caller's next job, or deleted if no more spares are wanted.
func (s *Spares[P]) Recycle(order Order[P], entry *Entry[P]) {
	s.takeOver(&spare[P]{entry: entry, kind: order.Kind, key: order.Key, usedBy: order.Caller, needsReset: true})
}

// Discard takes over an entry, and returns at once. The entry is deleted when that delays no job.
func (s *Spares[P]) Discard(entry *Entry[P]) {
	entry.Workspace = nil
	s.takeOver(&spare[P]{entry: entry}) // With neither a kind nor a key, it suits no order.
}

// takeOver adds a spare whose CLI has yet to be closed, which waits for no lull.
func (s *Spares[P]) takeOver(added *spare[P]) {
	s.pool.leave(added.entry)
	closing := newWork(func() {})
	added.work = closing
	go func() { // Whoever takes or evicts the spare waits for this.
		defer s.wakeUp()
		defer close(closing.done)
		added.entry.CloseCLI()
		s.mu.Lock()
		defer s.mu.Unlock()
		added.work = nil
	}()
	s.add(added)
}

// add puts a spare on the list, or deletes it if Run has ended.
func (s *Spares[P]) add(added *spare[P]) {
	defer s.wakeUp()
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.spares = append(s.spares, added)
	}
	s.mu.Unlock()
	if closed {
		s.evict(added)
	}
}

// Ready returns how many spares a job could use at once.
func (s *Spares[P]) Ready() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready := 0
	for _, spare := range s.spares {
		if k := s.demand.find(spare.kind); k != nil && s.isComplete(spare, k) {
			ready++
		}
	}
	return ready
}

// isComplete reports whether nothing is left to do for a spare. It must be called with mu held.
func (s *Spares[P]) isComplete(spare *spare[P], k *kind[P]) bool {
	if spare.work != nil || spare.needsReset || spare.version != k.version {
		return false
	}
	return s.config.WithoutCLI || spare.hasFreshCLI()
}

func (s *Spares[P]) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// quickest returns the spare that would keep an order waiting least, among those that suit it and are allowed, or nil.
// Of equals it prefers one that the caller has used, which leaves the others to other callers.
func quickest[P Process](spares []*spare[P], order Order[P], version string, allowed func(*spare[P]) bool) *spare[P] {
	var best *spare[P]
	var least delay
	for _, spare := range spares {
		if !allowed(spare) || !spare.suits(order) {
			continue
		}
		delay := spare.delayFor(order, version)
		if best == nil || delay < least || delay == least && best.usedBy == "" && spare.usedBy != "" {
			best = spare
			least = delay
		}
	}
	return best
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
