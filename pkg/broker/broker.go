// Package broker is the only place that changes a job or a context.
//
// The store decides and the bus only wakes: each change is one compare-and-set, and the messages
// that follow from it may be lost. Every job therefore has a due time, and Sweep redoes or fails
// whatever is overdue. Gateways and workers each run a Broker; none is special.
package broker

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// Options are the broker's limits. All processes of one deployment should be given the same.
type Options struct {
	// Lease is how long a worker may be silent before its job is taken from it. Too short and a
	// hiccup of the store ends turns; too long and a dead worker's callers wait.
	Lease time.Duration
	// QueueTime is how long a job may wait to start.
	QueueTime time.Duration
	// WorkerWait is how long a job waits while its agent has no worker.
	WorkerWait time.Duration
	// KeepJobs is how long a finished job can be read.
	KeepJobs time.Duration
	// KeepConversations, unless zero, is how long a context is kept after its last turn.
	KeepConversations time.Duration
	// CallerBytes, unless zero, is what a caller may have stored and still begin a turn.
	CallerBytes int
	// ConversationJobs and CallerJobs bound the unfinished jobs of each; CallerContexts the contexts.
	ConversationJobs, CallerJobs, CallerConversations int
	// Observe, if set, is told of each job that this broker has accepted, refused or ended.
	Observe func(context.Context, *job.Job)
}

// Broker is safe for concurrent use.
type Broker struct {
	store   store.Store
	bus     *bus.Bus
	blobs   blob.Store
	options Options
	storeID string
	written *lru.Cache[string, written]
}

// ErrNotFound means that there is no such job or conversation.
var ErrNotFound = errors.New("not found")

// New returns a broker that works on that backend.
func New(shared *backend.Backend, options Options) *Broker {
	last, _ := lru.New[string, written](writtenRecords) // the size is positive
	return &Broker{store: shared.Store, bus: shared.Bus, blobs: shared.Blobs, options: options, storeID: shared.ID, written: last}
}
