// Package pool keeps CLIs running between turns, so that a follow-up does not wait for a start.
//
// A Pool hands out each conversation's directory, with its warm CLI if there is one, to one job at a time. It closes idle
// CLIs by age and by memory. Spares keeps directories and CLIs ready for jobs that have yet to come.
package pool

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	// maxTrimInterval is the longest time between two looks at the idle CLIs.
	maxTrimInterval = 5 * time.Second
	// maxClosed bounds the entries that are kept after their CLIs were closed. Each spares its conversation's next turn from
	// reading every file again, and takes memory for each of those files.
	maxClosed = 16
)

// Config is what a Pool is made from.
type Config[P Process] struct {
	WorkerDir *workspace.WorkerDir
	// Start and Measure are launcher.Start and launcher.Memory.
	Start   func(context.Context, launcher.Key, launcher.Dirs, job.SavedSession) (P, error)
	Measure func([]P) map[P]int64
	// MaxStarts bounds the CLIs that start at once, since each start keeps a core busy.
	MaxStarts int
	// MaxMemory is how many bytes all CLIs may use before idle ones are closed.
	MaxMemory int64
	// CLIMemory is about how many bytes a new CLI uses. It stands in for the CLIs that are in use, which are not measured.
	CLIMemory int64
	// MaxIdle is how long an unused CLI is kept.
	MaxIdle time.Duration
	// Sandbox is nil unless the agents run in a container of their own.
	Sandbox Sandbox
}

// Pool is safe for concurrent use.
type Pool[P Process] struct {
	config Config[P]
	// starting holds a token for each CLI that is starting.
	starting chan struct{}
	// lastAsked are the Spares that a job has had a use for last.
	lastAsked atomic.Pointer[Spares[P]]

	mu sync.Mutex
	// idle and inUse go by the names of the directories. Each channel closes when its entry is released.
	idle  map[string]*Entry[P]
	inUse map[string]chan struct{}
	// onLeave wake the Spares when the sandbox container may be free.
	onLeave []func()
}

// New returns an empty pool.
func New[P Process](config Config[P]) *Pool[P] {
	return &Pool[P]{
		config:   config,
		starting: make(chan struct{}, config.MaxStarts),
		idle:     map[string]*Entry[P]{},
		inUse:    map[string]chan struct{}{},
	}
}

// Acquire returns a directory's entry for a job that may change it, and waits while somebody else has it.
// The entry is empty if the pool had none.
func (p *Pool[P]) Acquire(ctx context.Context, dir workspace.Dir) (*Entry[P], error) {
	for {
		entry, released := p.tryAcquire(dir)
		if entry != nil {
			entry.reopen()
			return entry, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// TryAcquire returns a directory's entry for reading or deleting it, or nil if somebody else has the entry.
func (p *Pool[P]) TryAcquire(dir workspace.Dir) *Entry[P] {
	entry, _ := p.tryAcquire(dir)
	return entry
}

// AcquireNew returns an empty entry for a directory that no conversation has.
func (p *Pool[P]) AcquireNew() *Entry[P] { return p.TryAcquire(p.config.WorkerDir.NewDir()) }

// tryAcquire returns the entry, or else a channel that closes when it is released.
func (p *Pool[P]) tryAcquire(dir workspace.Dir) (*Entry[P], <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if released, inUse := p.inUse[dir.Name]; inUse {
		return nil, released
	}
	entry := p.idle[dir.Name]
	if entry == nil {
		entry = &Entry[P]{Dir: dir}
	}
	p.markInUse(entry)
	return entry, nil
}

// markInUse must be called with mu held.
func (p *Pool[P]) markInUse(entry *Entry[P]) {
	delete(p.idle, entry.Dir.Name)
	p.inUse[entry.Dir.Name] = make(chan struct{})
}

// Release gives an entry back. The pool keeps it if it has a Revision, and otherwise closes its CLI and forgets it.
func (p *Pool[P]) Release(entry *Entry[P]) {
	if entry.Revision == "" {
		entry.CloseCLI()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveLocked(entry)
	if entry.Revision != "" {
		entry.lastUsed = time.Now()
		p.idle[entry.Dir.Name] = entry
	}
	close(p.inUse[entry.Dir.Name])
	delete(p.inUse, entry.Dir.Name)
}

// Evict gives an entry back, after closing its CLI and deleting its directory.
func (p *Pool[P]) Evict(entry *Entry[P]) {
	entry.CloseCLI()
	if err := entry.Dir.Remove(); err != nil {
		slog.Warn("cannot delete a conversation's folder", "error", err)
	}
	entry.Revision = ""
	p.Release(entry)
}

// EvictIf implements workspace.Evictor.
func (p *Pool[P]) EvictIf(dir workspace.Dir, allowed func() bool) bool {
	entry := p.TryAcquire(dir)
	if entry == nil {
		return false
	}
	if !allowed() {
		p.Release(entry)
		return false
	}
	p.Evict(entry)
	return true
}

// StartCLI starts a CLI in an entry that has none. It waits while MaxStarts others are starting.
func (p *Pool[P]) StartCLI(ctx context.Context, entry *Entry[P], key launcher.Key, from job.SavedSession) error {
	select {
	case p.starting <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-p.starting }()
	cli, err := p.config.Start(ctx, key, entry.Dir.ForCLI(), from)
	if err != nil {
		return err
	}
	entry.CLI = cli
	return nil
}

// IsWarm reports whether the directory with that name has an idle CLI at that revision, which serves the key.
func (p *Pool[P]) IsWarm(name, revision string, key launcher.Key) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry := p.idle[name]
	return entry != nil && entry.IsAt(revision) && entry.Serves(key)
}

// Warm returns the number of idle CLIs.
func (p *Pool[P]) Warm() int {
	idle, _ := p.count()
	return len(idle)
}

// count returns the idle CLIs, and how many entries jobs and spares are holding.
func (p *Pool[P]) count() (idle []P, inUse int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, entry := range p.idle {
		if entry.hasCLI() {
			idle = append(idle, entry.CLI)
		}
	}
	return idle, len(p.inUse)
}

// Run closes idle entries by age and by memory, until ctx ends.
func (p *Pool[P]) Run(ctx context.Context) {
	for ctx.Err() == nil {
		p.closeIdleIf(func(entry *Entry[P]) bool { return time.Since(entry.lastUsed) > p.config.MaxIdle })
		p.TrimToFit()
		select {
		case <-ctx.Done():
		case <-time.After(min(p.config.MaxIdle/2, maxTrimInterval)):
		}
	}
}

// TrimToFit closes the least recently used CLIs until the rest fit MaxMemory.
func (p *Pool[P]) TrimToFit() {
	idle, inUse := p.count()
	sizes := p.config.Measure(idle)
	room := p.config.MaxMemory - int64(inUse)*p.config.CLIMemory
	p.closeIdleIf(func(entry *Entry[P]) bool {
		if !entry.hasCLI() {
			return false
		}
		room -= sizes[entry.CLI]
		return room < 0
	})
}

// roomForCLIs returns how many more CLIs fit beside those in use, which is negative if these are too many.
// Idle ones do not count, since they can be closed.
func (p *Pool[P]) roomForCLIs() int {
	_, inUse := p.count()
	return int(p.config.MaxMemory/max(p.config.CLIMemory, 1)) - inUse
}

// CloseIdle closes all idle entries, and returns when their CLIs are gone. Their directories stay.
func (p *Pool[P]) CloseIdle() {
	p.closeIdleIf(func(*Entry[P]) bool { return true })
}

// CloseIdleExcept is CloseIdle for all but the directory with that name.
func (p *Pool[P]) CloseIdleExcept(name string) {
	p.closeIdleIf(func(entry *Entry[P]) bool { return entry.Dir.Name != name })
}

// closeIdleIf calls choose for each open idle entry, the most recently used first, and closes those for which it returns true.
func (p *Pool[P]) closeIdleIf(choose func(*Entry[P]) bool) {
	var closing sync.WaitGroup
	for _, entry := range p.acquireIdleIf(choose) {
		closing.Go(func() {
			entry.close()
			p.Release(entry)
		})
	}
	closing.Wait()
	p.forgetOldestClosed()
}

func (p *Pool[P]) forgetOldestClosed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	closed := slices.DeleteFunc(p.idleNewestFirst(), func(entry *Entry[P]) bool { return !entry.closed })
	for _, entry := range closed[min(len(closed), maxClosed):] {
		delete(p.idle, entry.Dir.Name)
	}
}

// idleNewestFirst must be called with mu held.
func (p *Pool[P]) idleNewestFirst() []*Entry[P] {
	return slices.SortedFunc(maps.Values(p.idle), func(a, b *Entry[P]) int { return b.lastUsed.Compare(a.lastUsed) })
}

func (p *Pool[P]) acquireIdleIf(choose func(*Entry[P]) bool) []*Entry[P] {
	p.mu.Lock()
	defer p.mu.Unlock()
	var chosen []*Entry[P]
	for _, entry := range p.idleNewestFirst() {
		if !entry.closed && choose(entry) {
			p.markInUse(entry)
			chosen = append(chosen, entry)
		}
	}
	return chosen
}
