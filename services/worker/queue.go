package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	// pullRetryDelay is the pause after a pull has failed.
	pullRetryDelay = 250 * time.Millisecond
	// heldBackInterval is how often a worker with room looks again while all waiting jobs have callers who have their shares.
	heldBackInterval = 200 * time.Millisecond
	// fullDiskInterval is how often a full disk is checked for room.
	fullDiskInterval = 500 * time.Millisecond
)

// puller gives the intake's free slots to the work that waits, in the agent's queue or pinned to this worker.
// The message that is next in line only shows that some work waits. The scheduler chooses which gets the slot.
type puller struct {
	agent  string
	bus    *bus.Bus
	intake *intake
	gate   *diskGate
	shares *shares
	// queue is nil until it has been opened, and again after an error.
	queue *bus.Queue
}

// run pulls until ctx ends. The jobs that it starts run under the context jobs.
func (p *puller) run(ctx, jobs context.Context) {
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() { p.shares.slots.run(ctx) })
	others.Go(func() { p.servePinned(ctx, jobs) })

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
	var heldBack <-chan struct{}
	err := p.queue.Next(ctx, func(next bus.Work) (done bool) {
		if p.gate.mayTake(ctx) {
			done, heldBack = p.fillSlot(ctx, jobs, next)
		}
		return done
	})
	p.waitWhileHeldBack(ctx, heldBack)
	return err
}

// servePinned is run for the work that waits in the intake.
func (p *puller) servePinned(ctx, jobs context.Context) {
	for ctx.Err() == nil {
		changed := p.intake.nextChange()
		next, found := p.intake.nextPinned()
		switch {
		case !found || !p.intake.hasRoom():
			select {
			case <-changed:
			case <-ctx.Done():
			}
		case p.gate.diskIsFull():
			p.intake.take(jobs, next) // It must take no other work, and this job can only fail here with the cause.
			pause(ctx, heldBackInterval)
		default:
			done, heldBack := p.fillSlot(ctx, jobs, next)
			if done {
				p.intake.dropPinned(next.JobID)
			}
			p.waitWhileHeldBack(ctx, heldBack)
		}
	}
}

// fillSlot starts the job that the scheduler chooses, and reports whether the message that was next in line is done with.
// If no waiting job may start, it also returns a channel that is closed at the intake's next change.
func (p *puller) fillSlot(ctx, jobs context.Context, next bus.Work) (done bool, heldBack <-chan struct{}) {
	changed := p.intake.nextChange()
	p.intake.caughtUp.Store(false)
	if !p.intake.hasRoom() { // An offer has taken the slot meanwhile.
		return false, nil
	}
	choice := p.shares.Choose(ctx, next, p.intake.callers())
	if choice.Work == nil {
		return false, changed
	}
	return p.intake.take(jobs, *choice.Work) && !choice.KeepNext, nil
}

// waitWhileHeldBack pauses if fillSlot has returned a channel.
func (p *puller) waitWhileHeldBack(ctx context.Context, heldBack <-chan struct{}) {
	if heldBack == nil {
		return
	}
	p.shares.slots.refresh() // A worker may have been added.
	select {
	case <-heldBack:
	case <-time.After(heldBackInterval):
	case <-ctx.Done():
	}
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
