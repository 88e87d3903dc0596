package worker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
)

// peers is what a gate asks of the bus.
type peers interface {
	HasQueued(ctx context.Context, agent string) bool
	WorkerLoads(ctx context.Context) ([]bus.WorkerLoad, error)
}

// gate keeps a worker that cannot take turns away from the queue, so that other workers get the work. Work that no other
// worker can take is let through after workerWait, so that it fails with the cause and does not wait on.
type gate struct {
	agent string
	peers peers
	// obstacle returns why the worker should take no work, or nil.
	obstacle   func() error
	workerWait time.Duration

	// found is the obstacle at the last call of mayPull.
	found error
	// unservedSince is when queued work was first seen that no other worker could take.
	unservedSince time.Time
}

// mayPull reports whether the worker may ask the queue for work now.
func (g *gate) mayPull(ctx context.Context) bool {
	obstacle := g.obstacle()
	g.logChange(ctx, obstacle)
	g.found = obstacle
	if obstacle == nil || !g.peers.HasQueued(ctx, g.agent) || g.hasAblePeer(ctx) {
		g.unservedSince = time.Time{}
		return obstacle == nil
	}
	if g.unservedSince.IsZero() {
		g.unservedSince = time.Now()
		return false
	}
	return time.Since(g.unservedSince) >= g.workerWait
}

func (g *gate) logChange(ctx context.Context, obstacle error) {
	isNews := func(err error) bool { return err != nil && !errors.Is(err, errStarting) }
	switch {
	case isNews(obstacle) && !isNews(g.found):
		slog.WarnContext(ctx, "the worker takes no work", "agent", g.agent, "cause", obstacle)
	case obstacle == nil && isNews(g.found):
		slog.InfoContext(ctx, "the worker takes work again", "agent", g.agent)
	}
}

// mayTake checks again when work has come, since an obstacle may have arisen, or a peer started, while the pull waited.
func (g *gate) mayTake(ctx context.Context) bool {
	return g.obstacle() == nil || g.found != nil && !g.hasAblePeer(ctx)
}

// hasAblePeer reports whether some worker of the agent can take work.
func (g *gate) hasAblePeer(ctx context.Context) bool {
	return hasPeer(ctx, g.peers, g.agent, func(bus.WorkerLoad) bool { return true })
}

// hasPeer reports whether some worker of the agent has capacity and matches. In doubt it says yes.
func hasPeer(ctx context.Context, others peers, agent string, matches func(bus.WorkerLoad) bool) bool {
	loads, err := others.WorkerLoads(ctx)
	return err != nil || slices.ContainsFunc(loads, func(load bus.WorkerLoad) bool {
		return load.Agent == agent && load.Capacity > 0 && matches(load)
	})
}
