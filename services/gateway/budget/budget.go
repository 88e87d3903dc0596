// Package budget bounds the memory that all of a gateway's calls take together.
//
// Each open call takes a place, which pays for its connection, its goroutines and its small values. For anything larger, it makes
// a Reservation before it allocates. A call that only waits for a job has its place, and no reservation.
//
// Reservations come from two stages: request bodies as they arrive, and work, which is all the rest. Each stage has one pool for small
// reservations and one for large ones, so small calls never wait behind large ones. No caller gets the whole of a pool.
//
// Calls cannot deadlock, because a call that holds memory of a stage never waits for that stage or an earlier one.
// It either goes on, or waits for its client, which package httpio cuts off if it stalls.
//
// The call travels in the context. With a context that has none, the functions here grant everything.
package budget

import (
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// MaxWait is how long a call waits for memory before it is refused as busy.
const MaxWait = 30 * time.Second

const (
	// processBytes is set aside for the program's code, its caches, and garbage.
	processBytes = 96 << 20
	// placeBytes is what an open call takes in the costliest front, which is MCP: 46 KiB of stacks, 28 KiB of heap, and garbage.
	// `make bench` measures it in the suite "memory".
	placeBytes = 84 << 10
	// watchBytes is what each further watch on a job adds to that: two goroutines, a subscription and the job's record.
	watchBytes = 28 << 10
	// freeBytes is the largest reservation that a call's place pays for.
	freeBytes = 32 << 10

	largestSmallUpload = 256 << 10
	largestSmallWork   = 4 << 20
)

// Budget is safe for concurrent use.
type Budget struct {
	// mu guards all that follows, and also every Call and Reservation of the budget.
	mu      sync.Mutex
	places  *pool
	uploads stage
	work    stage
}

// New divides a gateway's whole memory, which must be at least 256 MiB.
func New(totalBytes int64) *Budget {
	permille := (totalBytes - processBytes) / 1000
	return &Budget{
		places:  newPool(800 * permille),
		uploads: stage{largestSmall: largestSmallUpload, small: newPool(6 * permille), large: newPool(54 * permille)},
		work:    stage{largestSmall: largestSmallWork, small: newPool(36 * permille), large: newPool(104 * permille)},
	}
}

// MaxWaitingCalls returns how many calls of one caller can wait for jobs at once, if no other call is open.
func (b *Budget) MaxWaitingCalls() int { return int(waitingShare.of(b.places.size) / placeBytes) }

// InUse returns the bytes that the open calls account for.
func (b *Budget) InUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.places.used + b.uploads.used() + b.work.used()
}

func errBusy(what string) error {
	return job.Errorf(job.Busy, "%s (SHIM_GATEWAY_MEMORY_MB): try again later, or with fewer calls at once", what)
}
