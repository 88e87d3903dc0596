// Package broker is the state machine of jobs and conversations, and the only code that changes either.
//
// The store is the source of truth, and the bus only wakes processes up. Each change is one transaction under an optimistic lock,
// and the messages that follow it may be lost. Every job therefore has a due time, and the sweeper repeats or fails whatever
// is overdue. Each gateway and worker runs its own Broker, and none of them is a leader.
//
// The broker also knows who holds which blobs, and is the only code that deletes any. holds.go explains how.
//
// A transaction only reads and edits records. It sends no message, touches no blob, and calls no code outside this package.
package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// ErrNotFound means that there is no such job or conversation.
var ErrNotFound = errors.New("not found")

// Options are the broker's limits. All processes of one deployment should be given the same.
type Options struct {
	// Lease is how long a worker may be silent before its job is taken from it. If it is too short, a brief delay
	// moves turns. If it is too long, the callers of a dead worker wait for nothing.
	Lease time.Duration
	// QueueTime is how long a job may wait to start.
	QueueTime time.Duration
	// PauseTime is how long past its timeout an interrupted turn waits for a worker.
	PauseTime time.Duration
	// WorkerWait is how long a job waits while its agent has no worker.
	WorkerWait time.Duration
	// KeepJobs is how long a finished job can be read.
	KeepJobs time.Duration
	// KeepConversations is how long a conversation is kept after its last turn. Zero keeps it for ever.
	KeepConversations time.Duration
	// KeepBases is how long a shared base is kept after its last use.
	KeepBases time.Duration

	// ConversationJobs is how many unfinished jobs a conversation may have.
	ConversationJobs int
	// CallerJobs is how many unfinished jobs a caller may have.
	CallerJobs int
	// CallerConversations is how many conversations a caller may have.
	CallerConversations int
	// CallerBytes is how much a caller may have stored and still begin a turn. Zero is no limit.
	CallerBytes int

	// PackLinks and ChangeSetLinks read the two kinds of chain, for the collector to find the blobs that are still needed.
	PackLinks      LinkReader
	ChangeSetLinks LinkReader

	// Observe, if set, is called after this broker has committed a job's acceptance or its end.
	Observe func(context.Context, *job.Job)
}

// Broker is safe for concurrent use.
type Broker struct {
	store   store.Store
	storeID string
	bus     *bus.Bus
	blobs   blob.Store
	options Options
	cache   *cache
}

// New returns a broker that works on that backend.
func New(shared *backend.Backend, options Options) *Broker {
	return &Broker{
		store:   shared.Store,
		storeID: shared.ID,
		bus:     shared.Bus,
		blobs:   shared.Blobs,
		options: options,
		cache:   newCache(),
	}
}
