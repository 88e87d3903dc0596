package worker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
)

const (
	// pullRetryDelay is the pause after a pull has failed.
	pullRetryDelay = 250 * time.Millisecond
	// heldBackInterval is how often a worker with room looks again while all waiting jobs have callers who have their shares.
	heldBackInterval = 200 * time.Millisecond
	// obstacleInterval is how often a worker that cannot take work looks whether it can again.
	obstacleInterval = 250 * time.Millisecond
)

// puller gives the intake's free slots to the work that waits, in the agent's queue or pinned to this worker.
// The message that is next in line only shows that some work waits. The scheduler chooses which gets the slot.
type puller struct {
	agent  string
	bus    *bus.Bus
	intake *intake
	gate   *gate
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
		pause(ctx, obstacleInterval)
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

// servePinned gives free slots to the pinned work that waits in the intake, until ctx ends.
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
		case p.gate.obstacle() != nil:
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
