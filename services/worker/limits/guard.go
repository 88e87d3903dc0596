// Package limits stops the one turn that is about to exhaust a worker's memory or disk. The platform would otherwise end them all:
// Kubernetes kills a whole container for one process's memory, and evicts a whole pod for its files.
package limits

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// A turn is blamed for a limit only if it holds at least 1/minShare of it.
const minShare = 8

// Config is what a Guard is made from.
type Config struct {
	// Memory reports on the container that the agents run in.
	Memory func() Memory
	// OwnContainer says that a turn has that container to itself.
	OwnContainer bool
	// DataDir must stay under MaxDataBytes, unless that is 0.
	DataDir      string
	MaxDataBytes int64
	// ChartValues, if set, is where the chart keeps the limits.
	ChartValues string
}

// Turn is what a Guard needs of a running turn.
type Turn struct {
	// Folders are those that its commands can write.
	Folders []string
	// Memory returns how many bytes its processes use.
	Memory func() int64
	// Stop ends the turn with that error, and returns when its commands are gone. It may be called as the turn ends.
	Stop func(*job.Error)
}

// Guard watches the running turns, and costs nothing while there is none. It is safe for concurrent use.
type Guard struct {
	config Config
	// wakeMemory and wakeDisk tell the two loops that a turn has begun.
	wakeMemory chan struct{}
	wakeDisk   chan struct{}
	// lastLimit is the memory limit as it was last seen, which a container that has ended can no longer say.
	lastLimit atomic.Int64

	mu      sync.Mutex
	watches map[*Watch]bool
}

// Watch is a Guard's watch over one turn.
type Watch struct {
	guard *Guard
	turn  Turn
	began time.Time
	// kills is Memory.Kills as the turn began, or -1 until that has been read.
	kills atomic.Int64

	// mu keeps End waiting while the turn is being stopped.
	mu    sync.Mutex
	ended bool
	// cause is why the turn was stopped, if it was.
	cause          *job.Error
	stoppedForDisk bool
}

// NewGuard watches nothing until Run is called.
func NewGuard(config Config) *Guard {
	return &Guard{config: config, wakeMemory: make(chan struct{}, 1), wakeDisk: make(chan struct{}, 1), watches: map[*Watch]bool{}}
}

// Run watches until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { g.whileTurnsRun(ctx, g.wakeMemory, g.checkMemory) })
	if g.config.MaxDataBytes > 0 {
		disk := &diskCheck{config: g.config, space: spaceAt(g.config.DataDir)}
		loops.Go(func() { g.whileTurnsRun(ctx, g.wakeDisk, disk.check) })
	}
	loops.Wait()
}

// whileTurnsRun calls check again and again, after the pause that it returns.
func (g *Guard) whileTurnsRun(ctx context.Context, begun <-chan struct{}, check func(context.Context, []*Watch) time.Duration) {
	for ctx.Err() == nil {
		wake := begun
		var pause <-chan time.Time
		if watches := g.running(); len(watches) > 0 {
			wake = nil
			pause = time.After(check(ctx, watches))
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-pause:
		}
	}
}

func (g *Guard) running() []*Watch {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.watches))
}

// Watch begins to watch a turn, until End is called. A nil Guard has no limits.
func (g *Guard) Watch(turn Turn) *Watch {
	if g == nil {
		return NewGuard(Config{Memory: Cgroup{}.Memory}).Watch(turn)
	}
	w := &Watch{guard: g, turn: turn, began: time.Now()}
	w.kills.Store(-1)
	g.mu.Lock()
	g.watches[w] = true
	g.mu.Unlock()
	for _, wake := range []chan struct{}{g.wakeMemory, g.wakeDisk} {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	return w
}

// End ends the watch, and returns the limit that has ended the turn, or nil. died says that the turn's program has exited unasked.
// The turn is not stopped after End has returned, and End may be called again.
func (w *Watch) End(died bool) *job.Error {
	w.guard.mu.Lock()
	delete(w.guard.watches, w)
	w.guard.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	if w.cause == nil && died {
		w.cause = w.explainExit()
	}
	return w.cause
}

func (w *Watch) stop(cause *job.Error, forDisk bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	w.cause = cmp.Or(w.cause, cause)
	w.stoppedForDisk = w.stoppedForDisk || forDisk
	w.turn.Stop(cause)
}

// largest returns the watch with the greatest size, and that size.
func largest(watches []*Watch, size func(*Watch) int64) (found *Watch, most int64) {
	for _, w := range watches {
		if bytes := size(w); found == nil || bytes > most {
			found = w
			most = bytes
		}
	}
	return found, most
}
