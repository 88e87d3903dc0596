package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	// pullRetryDelay is the pause after a pull has failed.
	pullRetryDelay = 250 * time.Millisecond
	// fullDiskInterval is how often a full disk is checked for room.
	fullDiskInterval = 500 * time.Millisecond
)

// puller takes work from the agent's queue whenever the intake has room.
type puller struct {
	agent  string
	bus    *bus.Bus
	intake *intake
	gate   *diskGate
	// queue is nil until it has been opened, and again after an error.
	queue *bus.Queue
}

// run pulls until ctx ends. The jobs that it starts run under the context jobs.
func (p *puller) run(ctx, jobs context.Context) {
	failing := false
	for ctx.Err() == nil {
		err := p.pull(ctx, jobs)
		if err == nil || ctx.Err() != nil {
			failing = false
			continue
		}
		if !failing {
			slog.WarnContext(ctx, "cannot take work; trying on", "agent", p.agent, "error", err)
		}
		failing = true
		p.queue = nil
		pause(ctx, pullRetryDelay)
	}
}

// pull waits for room, and then waits a while for one piece of work.
func (p *puller) pull(ctx, jobs context.Context) error {
	p.intake.waitForRoom(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.queue == nil {
		queue, err := p.bus.Queue(ctx, p.agent)
		if err != nil {
			return err
		}
		p.queue = queue
	}
	if !p.gate.mayPull(ctx) {
		pause(ctx, fullDiskInterval)
		return nil
	}
	return p.queue.Next(ctx, func(work bus.Work) bool { return p.gate.mayTake(ctx) && p.intake.take(jobs, work) })
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// peers is what a diskGate asks of the bus.
type peers interface {
	HasQueued(ctx context.Context, agent string) bool
	WorkerLoads(ctx context.Context) ([]bus.WorkerLoad, error)
}

// diskGate keeps a worker whose disk is full away from the queue, so that other workers get the work. Work that no other
// worker can take is let through after workerWait, so that it fails with the cause and does not wait on.
type diskGate struct {
	agent      string
	peers      peers
	diskIsFull func() bool
	workerWait time.Duration

	// wasFull is what the last call of mayPull found.
	wasFull bool
	// unservedSince is when queued work was first seen that no other worker could take.
	unservedSince time.Time
}

// mayPull reports whether the worker may ask the queue for work now.
func (g *diskGate) mayPull(ctx context.Context) bool {
	isFull := g.diskIsFull()
	switch {
	case isFull && !g.wasFull:
		slog.WarnContext(ctx, workspace.ErrDiskFull.Detail, "agent", g.agent)
	case !isFull && g.wasFull:
		slog.InfoContext(ctx, "the disk has room again", "agent", g.agent)
	}
	g.wasFull = isFull
	if !isFull || !g.peers.HasQueued(ctx, g.agent) || g.hasAblePeer(ctx) {
		g.unservedSince = time.Time{}
		return !isFull
	}
	if g.unservedSince.IsZero() {
		g.unservedSince = time.Now()
		return false
	}
	return time.Since(g.unservedSince) >= g.workerWait
}

// mayTake checks again when work has come, since the disk may have filled, or a peer started, while the pull waited.
func (g *diskGate) mayTake(ctx context.Context) bool {
	return !g.diskIsFull() || g.wasFull && !g.hasAblePeer(ctx)
}

// hasAblePeer reports whether some worker of the agent can take work. In doubt it says yes.
func (g *diskGate) hasAblePeer(ctx context.Context) bool {
	loads, err := g.peers.WorkerLoads(ctx)
	return err != nil || slices.ContainsFunc(loads, func(load bus.WorkerLoad) bool {
		return load.Agent == g.agent && load.Capacity > 0
	})
}
