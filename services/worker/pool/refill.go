package pool

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// recheckInterval is how often the spares are checked for instructions and logins that have changed.
	recheckInterval = 10 * time.Second
	// pollInterval is how long a remote goes unasked while there are spares for it.
	pollInterval = time.Minute
	// maxWork bounds the spares that are worked on at once. They are of different kinds, so that one repository's long
	// set-up holds up no other.
	maxWork = 2
)

// Run makes, updates and deletes spares until ctx ends, and then deletes those that are left.
func (s *Spares[P]) Run(ctx context.Context) {
	defer s.close()
	for ctx.Err() == nil {
		s.config.Lull.Wait(ctx, nil)
		s.measureExamples(ctx)
		if unwanted := s.reconcile(ctx); len(unwanted) > 0 {
			s.evictAll(unwanted)
			continue // There may be room for another now.
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(min(recheckInterval, s.config.MaxIdle/2)):
		}
	}
}

// measureExamples learns the size of the kinds that have had no spare yet. Otherwise the first could fill the disk under the
// jobs that are running.
func (s *Spares[P]) measureExamples(ctx context.Context) {
	s.mu.Lock()
	examples := s.demand.examples()
	s.mu.Unlock()
	for k, example := range examples {
		size := example.Usage(ctx)
		s.mu.Lock()
		k.size = cmp.Or(k.size, size)
		k.example = nil
		s.mu.Unlock()
	}
}

// assignment pairs a customer with a spare that is to be kept for it. The spare is nil if it has yet to be made.
type assignment[P Process] struct {
	customer *customer[P]
	spare    *spare[P]
	// forAnybody keeps used spares out, so that a kind has one for a caller who is new to it.
	forAnybody bool
	// isFirst marks the assignment that is needed most.
	isFirst bool
}

// reconcile takes the spares off the list that are not wanted, and returns them. It starts work on those that are missing
// or behind.
func (s *Spares[P]) reconcile(ctx context.Context) (unwanted []*spare[P]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand.expire(time.Now().Add(-s.config.MaxIdle))
	assignments, unwanted := assign(s.spares, s.demand.share(s.budget()))
	s.spares = slices.DeleteFunc(s.spares, func(spare *spare[P]) bool { return slices.Contains(unwanted, spare) })
	if ctx.Err() != nil || s.config.DiskIsFull() {
		return unwanted
	}
	// A spare that exists is ready sooner than a new one.
	for _, exists := range []bool{true, false} {
		for _, a := range assignments {
			if (a.spare != nil) == exists && s.mayWorkFor(a.customer) && s.needsWork(a) {
				s.startWork(ctx, a)
			}
		}
	}
	return unwanted
}

// budget must be called with mu held.
func (s *Spares[P]) budget() budget {
	var held int64
	for _, spare := range s.spares {
		if k := s.demand.find(spare.kind); k != nil {
			held += k.size
		}
	}
	return budget{
		count:     s.config.Count,
		maxOfKind: s.config.MaxOfKind,
		clis:      len(s.spares) + s.pool.roomForCLIs(),
		bytes:     min(s.config.MaxBytes, held/2+s.config.FreeBytes()/2),
	}
}

// assign gives each share an assignment, with a spare if one suits it, and returns the spares that are left over.
func assign[P Process](spares []*spare[P], shares []*customer[P]) (assignments []assignment[P], left []*spare[P]) {
	isAssigned := map[*kind[P]]bool{}
	for i, c := range shares {
		assignments = append(assignments, assignment[P]{customer: c, forAnybody: !isAssigned[c.kind], isFirst: i == 0})
		isAssigned[c.kind] = true
	}
	left = slices.Clone(spares)
	// The first pass keeps each CLI where it need not be restarted.
	for _, anyKey := range []bool{false, true} {
		for i := range assignments {
			a := &assignments[i]
			if a.spare != nil {
				continue
			}
			order := a.customer.order
			a.spare = quickest(left, order, a.customer.kind.version, func(spare *spare[P]) bool {
				return (anyKey || spare.key == order.Key) && (!a.forAnybody || spare.usedBy == "")
			})
			left = without(left, a.spare)
		}
	}
	return assignments, left
}

// mayWorkFor must be called with mu held.
func (s *Spares[P]) mayWorkFor(c *customer[P]) bool {
	working := 0
	for _, spare := range s.spares {
		if spare.work == nil {
			continue
		}
		if spare.kind == c.kind.name {
			return false
		}
		working++
	}
	return working < maxWork && c.kind.example == nil && !time.Now().Before(c.retryAt)
}

// needsWork must be called with mu held.
func (s *Spares[P]) needsWork(a assignment[P]) bool {
	if s.pool.config.Sandbox != nil {
		return s.needsSandbox(a)
	}
	order := a.customer.order
	k := a.customer.kind
	if a.spare == nil || !s.isComplete(a.spare, k) {
		return true
	}
	hasOtherCLI := a.spare.key != order.Key && !s.config.WithoutCLI
	return hasOtherCLI || order.Files != nil && time.Since(k.checked) > pollInterval
}

// evict deletes a spare that is off the list, after stopping any work on it.
func (s *Spares[P]) evict(unwanted *spare[P]) {
	s.mu.Lock()
	work := unwanted.work
	s.mu.Unlock()
	if work != nil {
		work.cancel()
		<-work.done
	}
	s.pool.Evict(unwanted.entry)
}

func (s *Spares[P]) evictAll(unwanted []*spare[P]) {
	var evicting sync.WaitGroup
	for _, spare := range unwanted {
		evicting.Go(func() { s.evict(spare) })
	}
	evicting.Wait()
}

func (s *Spares[P]) close() {
	s.mu.Lock()
	left := s.spares
	s.spares = nil
	s.closed = true
	s.mu.Unlock()
	s.evictAll(left)
	s.working.Wait()
}
