package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
)

// These bound the time between two counts of the agent's slots. A count asks every worker.
const (
	minCountInterval = time.Second
	maxCountInterval = 10 * time.Second
)

// shares is this worker's part in sharing the agent's workers among their callers. The rules are the broker's Scheduler.
type shares struct {
	*broker.Scheduler
	bus   *bus.Bus
	slots *slotCount
}

func newShares(jobs *broker.Broker, messages *bus.Bus, agent, worker string, ownSlots int) *shares {
	slots := &slotCount{agent: agent, peers: messages, own: ownSlots, wanted: make(chan struct{}, 1)}
	scheduler := jobs.NewScheduler(agent, broker.Worker{ID: worker, Name: nameOf(worker)}, slots.get)
	return &shares{Scheduler: scheduler, bus: messages, slots: slots}
}

// slotCount knows how many slots all of an agent's workers have. It counts in the background, so that no claim waits for that.
// It begins only when it is first asked, which a worker whose callers reserve no slots never does.
type slotCount struct {
	agent string
	peers peers
	own   int

	// total is 0 until the first count.
	total  atomic.Int64
	wanted chan struct{}
}

// get returns the last count, or this worker's own slots if there is none yet.
func (c *slotCount) get() int {
	total := int(c.total.Load())
	if total == 0 {
		c.refresh()
	}
	return max(total, c.own)
}

// refresh asks for a new count soon. It never blocks.
func (c *slotCount) refresh() { signal(c.wanted) }

// run counts until ctx ends.
func (c *slotCount) run(ctx context.Context) {
	var stale <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wanted:
		case <-stale:
		}
		c.count(ctx)
		stale = time.After(maxCountInterval)
		pause(ctx, minCountInterval)
	}
}

func (c *slotCount) count(ctx context.Context) {
	loads, err := c.peers.WorkerLoads(ctx)
	if err != nil {
		return
	}
	total := 0
	for _, load := range loads {
		if load.Agent == c.agent {
			// A draining worker's jobs count against their callers' shares, so their slots must count too.
			total += max(load.Capacity, load.Running)
		}
	}
	c.total.Store(int64(max(total, c.own)))
}
