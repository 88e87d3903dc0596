package budget

import "slices"

// share is the part of a pool that one caller may take of what the other callers have left. So a newcomer always finds room,
// until many callers have each taken their share.
type share float64

const (
	memoryShare share = 2.0 / 3
	// Waiting calls get less than open ones, so that a caller with too many of them can still look at jobs, and stop them.
	openShare    share = 0.98
	waitingShare share = 0.90
)

// One of this many places is never given to a call that waits, however many callers there are.
const placesPerSpare = 32

func (s share) of(amount int64) int64 { return int64(float64(s) * float64(amount)) }

// pool counts bytes, in all and for each caller. The budget's lock guards it.
type pool struct {
	size     int64
	used     int64
	byCaller map[string]int64
	// queue holds the reservations that wait for room, oldest first.
	queue []*request
}

// request is a reservation that waits.
type request struct {
	reservation *Reservation
	size        int64
	granted     chan struct{}
}

func newPool(size int64) *pool { return &pool{size: size, byCaller: map[string]int64{}} }

func (p *pool) free() int64 { return p.size - p.used }

// hasRoom reports whether a caller may take more. A caller who has nothing may exceed the share, or large things would never fit.
func (p *pool) hasRoom(caller string, amount int64, limit share) bool {
	if amount > p.free() {
		return false
	}
	held := p.byCaller[caller]
	return held == 0 || held+amount <= limit.of(held+p.free())
}

// add takes from the pool, or gives back if the amount is negative.
func (p *pool) add(caller string, amount int64) {
	p.used += amount
	p.byCaller[caller] += amount
	if p.byCaller[caller] == 0 {
		delete(p.byCaller, caller)
	}
}

// serveQueue grants each request that fits. One that does not holds up nobody behind it.
func (p *pool) serveQueue() {
	p.queue = slices.DeleteFunc(p.queue, func(waiting *request) bool {
		if !waiting.reservation.take(p, waiting.size) {
			return false
		}
		close(waiting.granted)
		return true
	})
}

// isWantedFrom reports whether a request would be helped if that caller gave memory back.
// A request that is only over its own caller's share is no reason to hurry the others.
func (p *pool) isWantedFrom(caller string) bool {
	return slices.ContainsFunc(p.queue, func(waiting *request) bool {
		return waiting.reservation.call.caller == caller || waiting.size > p.free()
	})
}

// stage is the memory for one step of a call.
type stage struct {
	largestSmall int64
	small, large *pool
}

func (s *stage) poolFor(size int64) *pool {
	if size <= s.largestSmall {
		return s.small
	}
	return s.large
}

func (s *stage) used() int64 { return s.small.used + s.large.used }
