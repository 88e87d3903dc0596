package budget

import (
	"context"
	"slices"
	"time"
)

const noMemory = "this gateway has no memory free for the call"

// Reservation is memory that a call may allocate. It lasts until it is released, or the call ends.
// One that is larger than its pool takes the whole pool, and so runs alone.
type Reservation struct {
	// call is nil if there is no budget.
	call  *Call
	stage *stage

	// used is what the holder has asked for, and taken is what pool counts. Pool is nil while the call's place pays.
	used  int64
	taken int64
	pool  *pool
	// needed is set once Grow has failed, to what used would have become.
	needed int64
}

// Reserve waits for memory, or fails as busy after MaxWait. A call that already holds some does not wait.
func Reserve(ctx context.Context, size int64) (*Reservation, error) {
	r := newReservation(ctx)
	r.used = size
	return r, r.await(ctx, size, deadlineFromNow())
}

// Run is Reserve for work that learns only on its way how much it needs. It calls Grow before it allocates, and gives up if that fails.
// Run then waits for the larger amount while it holds nothing, and calls work again. So work must be safe to repeat.
// After a success, the reservation has what work has left in it.
func Run(ctx context.Context, work func(*Reservation) error) (*Reservation, error) {
	deadline := deadlineFromNow()
	r := newReservation(ctx)
	for {
		err := work(r)
		if r.needed == 0 && err == nil {
			r.trim()
			return r, nil
		}
		r.Release()
		if r.needed == 0 {
			return r, err
		}
		needed := r.needed
		r.needed = 0
		if err := r.await(ctx, needed, deadline); err != nil {
			return r, err
		}
	}
}

func newReservation(ctx context.Context) *Reservation {
	call := callOf(ctx)
	if call == nil {
		return &Reservation{}
	}
	return &Reservation{call: call, stage: &call.budget.work}
}

func deadlineFromNow() time.Time { return time.Now().Add(MaxWait) }

// Grow adds to the reservation if there is room now. It never waits.
func (r *Reservation) Grow(size int64) error {
	if r.call == nil {
		return nil
	}
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	if !r.growTo(r.used + size) {
		r.needed = max(r.needed, r.used+size)
		return errBusy(noMemory)
	}
	r.used += size
	return nil
}

// Shrink says that some of what Grow has added is garbage now. Run gives it back to the pool when its work is done.
func (r *Reservation) Shrink(size int64) {
	if r.call == nil {
		return
	}
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	r.used -= size
}

// Size returns how much has been asked for.
func (r *Reservation) Size() int64 {
	if r.call == nil {
		return 0
	}
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	return r.used
}

// Release gives all of the memory back. It may be called more than once.
func (r *Reservation) Release() {
	if r.call == nil {
		return
	}
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	r.used = 0
	r.shrinkTo(0)
}

func (r *Reservation) trim() {
	if r.call == nil {
		return
	}
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	r.shrinkTo(r.used)
}

// await takes memory for a reservation that has none.
func (r *Reservation) await(ctx context.Context, size int64, deadline time.Time) error {
	if r.call == nil || size <= freeBytes {
		return nil
	}
	waiting, err := r.takeOrQueue(size)
	if waiting == nil {
		return err
	}
	select {
	case <-waiting.granted:
		return nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(time.Until(deadline)):
		err = errBusy(noMemory)
	}
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	pool := r.stage.poolFor(size)
	pool.queue = slices.DeleteFunc(pool.queue, func(other *request) bool { return other == waiting })
	r.shrinkTo(0) // it may have been granted in the same instant
	return err
}

// takeOrQueue returns no request if there is nothing to wait for.
func (r *Reservation) takeOrQueue(size int64) (*request, error) {
	r.call.budget.mu.Lock()
	defer r.call.budget.mu.Unlock()
	if r.growTo(size) {
		return nil, nil
	}
	if !r.call.mayWaitFor(r.stage) {
		return nil, errBusy(noMemory)
	}
	pool := r.stage.poolFor(size)
	waiting := &request{reservation: r, size: min(size, pool.size), granted: make(chan struct{})}
	pool.queue = append(pool.queue, waiting)
	return waiting, nil
}

// The methods below need the budget's lock.

// growTo moves the reservation to the pool for its new size, if that has room.
func (r *Reservation) growTo(size int64) bool {
	if size <= max(r.taken, freeBytes) {
		return true
	}
	before := r.pool
	taken := r.taken
	r.put(nil, 0)
	pool := r.stage.poolFor(size)
	if !r.take(pool, min(size, pool.size)) {
		r.put(before, taken)
		return false
	}
	if before != nil && before != pool {
		before.serveQueue()
	}
	return true
}

// take fills an empty reservation, if the pool has room.
func (r *Reservation) take(pool *pool, size int64) bool {
	if r.call.ended || !pool.hasRoom(r.call.caller, size, memoryShare) {
		return false
	}
	r.put(pool, size)
	return true
}

func (r *Reservation) shrinkTo(size int64) {
	pool := r.pool
	switch {
	case size >= r.taken || pool == nil:
		return
	case size <= freeBytes:
		r.put(nil, 0)
	default:
		r.put(pool, size)
	}
	pool.serveQueue()
}

// put records that the reservation takes that much of a pool, which may be nil, in place of what it took before.
func (r *Reservation) put(pool *pool, size int64) {
	call := r.call
	if r.pool != nil {
		r.pool.add(call.caller, -r.taken)
		call.held = slices.DeleteFunc(call.held, func(other *Reservation) bool { return other == r })
	}
	r.pool = pool
	r.taken = size
	if pool != nil {
		pool.add(call.caller, size)
		call.held = append(call.held, r)
	}
}
