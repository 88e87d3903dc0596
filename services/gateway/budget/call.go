package budget

import (
	"context"
	"fmt"
	"slices"
)

// Call is one open request's account. It is safe for concurrent use.
type Call struct {
	budget *Budget
	caller string

	// place is what the call takes of the pool of places.
	place int64
	// held has the reservations that take memory from a pool.
	held []*Reservation
	// request pays for the decoded request. keptBytes is the part of that which its front keeps until the call ends.
	request   *Reservation
	keptBytes int64
	isWaiting bool
	ended     bool
}

type callKey struct{}

// Admit gives a caller's request a place, or fails as busy. The context that it returns carries the call, which must be ended.
func (b *Budget) Admit(ctx context.Context, caller string) (context.Context, *Call, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.places.hasRoom(caller, placeBytes, openShare) {
		return nil, nil, errBusy("this gateway has too many open calls")
	}
	b.places.add(caller, placeBytes)
	call := &Call{budget: b, caller: caller, place: placeBytes}
	return context.WithValue(ctx, callKey{}, call), call, nil
}

func callOf(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// End gives back all that the call has. It is for when the client has taken the reply, or has gone.
func (c *Call) End() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.ended = true
	c.budget.places.add(c.caller, -c.place)
	c.place = 0
	for len(c.held) > 0 {
		c.held[0].shrinkTo(0)
	}
}

// IsInTheWay reports whether another call waits for memory that this one holds.
func (c *Call) IsInTheWay() bool {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	return slices.ContainsFunc(c.held, func(r *Reservation) bool { return r.pool.isWantedFrom(c.caller) })
}

// ReserveUpload waits for the memory to receive a request's body.
func (c *Call) ReserveUpload(ctx context.Context, size int64) (*Reservation, error) {
	r := &Reservation{call: c, stage: &c.budget.uploads, used: size}
	return r, r.await(ctx, size, deadlineFromNow())
}

// ReserveRequest waits for the memory to decode a request, which the call then holds until ReleaseRequest.
// It must be called before the call is shared.
func (c *Call) ReserveRequest(ctx context.Context, size int64) error {
	var err error
	c.request, err = Reserve(ctx, size)
	return err
}

// KeepRequest is for a front that cannot let go of some of a request's bytes. If the call waits, its place grows by them.
func KeepRequest(ctx context.Context, size int64) {
	if c := callOf(ctx); c != nil {
		c.budget.mu.Lock()
		defer c.budget.mu.Unlock()
		c.keptBytes += size
	}
}

// ReleaseRequest says that the call no longer needs its decoded request.
func ReleaseRequest(ctx context.Context) {
	if c := callOf(ctx); c != nil && c.request != nil {
		c.request.Release()
	}
}

// BeginWait lets the call keep that many watches on jobs, until it ends. It fails as busy at once if too many calls wait already,
// since a place may not come free for an hour.
func BeginWait(ctx context.Context, watches int) error {
	c := callOf(ctx)
	if c == nil {
		return nil
	}
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	more := int64(watches-1)*watchBytes + c.keptBytes
	if c.isWaiting { // a batch has several waits
		more += placeBytes
	}
	leavesRoom := b.places.free()-more >= b.places.size/placesPerSpare
	if c.ended || !leavesRoom || !b.places.hasRoom(c.caller, more, waitingShare) {
		return errBusy(fmt.Sprintf("too many calls wait for jobs on this gateway, which has room for about %d", b.MaxWaitingCalls()))
	}
	b.places.add(c.caller, more)
	c.place += more
	c.keptBytes = 0
	c.isWaiting = true
	return nil
}

// mayWaitFor reports whether waiting for a stage's memory cannot deadlock.
func (c *Call) mayWaitFor(wanted *stage) bool {
	return !c.ended && !slices.ContainsFunc(c.held, func(r *Reservation) bool {
		return r.stage == wanted || r.stage == &c.budget.work
	})
}
