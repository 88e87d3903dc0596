package worker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// resident is a context's presence on this worker: its folder, and perhaps a warm CLI.
// Whoever has it from the pool has it alone.
type resident struct {
	folder workspace.Folder
	// revision is the context's Memory.Revision that the folder and the CLI stand at.
	revision string
	cli      *launcher.CLI
	// workspace is nil in a folder of the user's.
	transcript, workspace *snapshot.Tree
	// tracker follows the changes in the workspace, once a turn has needed that.
	tracker *changes.Tracker
	// missing are the folders that a restore left out, and that the agent has yet to be told of.
	missing  []string
	lastUsed time.Time
}

func (r *resident) close() {
	if r.cli != nil {
		r.cli.Kill()
		r.cli = nil
	}
}

// pool hands out residents by the name of their folder, one user at a time.
type pool struct {
	mu   sync.Mutex
	idle map[string]*resident
	// taken has a channel for each folder in use, which closes on its release.
	taken map[string]chan struct{}
}

func newPool() *pool { return &pool{idle: map[string]*resident{}, taken: map[string]chan struct{}{}} }

// acquire waits until nobody else has the folder.
func (p *pool) acquire(ctx context.Context, folder workspace.Folder) (*resident, error) {
	for {
		r, released := p.tryAcquire(folder)
		if r != nil {
			return r, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryAcquire returns the resident, or else a channel that closes when it is worth trying again.
func (p *pool) tryAcquire(folder workspace.Folder) (*resident, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if released := p.taken[folder.Name]; released != nil {
		return nil, released
	}
	r := p.idle[folder.Name]
	if r == nil {
		r = &resident{folder: folder}
	}
	p.markTaken(r)
	return r, nil
}

func (p *pool) markTaken(r *resident) {
	delete(p.idle, r.folder.Name)
	p.taken[r.folder.Name] = make(chan struct{})
}

// release keeps a resident that stands at a revision, and forgets any other.
func (p *pool) release(r *resident) {
	if r.revision == "" {
		r.close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.revision != "" {
		r.lastUsed = time.Now()
		p.idle[r.folder.Name] = r
	}
	close(p.taken[r.folder.Name])
	delete(p.taken, r.folder.Name)
}

func (p *pool) isWarm(folder, revision string, key launcher.Key) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.idle[folder]
	return r != nil && r.revision == revision && r.cli.Serves(key)
}

// closeIdle shows choose the idle residents, most recently used first, and closes those it picks.
func (p *pool) closeIdle(choose func(*resident) bool) {
	var closing sync.WaitGroup
	defer closing.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range slices.SortedFunc(maps.Values(p.idle), func(a, b *resident) int { return b.lastUsed.Compare(a.lastUsed) }) {
		if choose(r) {
			p.markTaken(r)
			closing.Go(func() {
				if len(r.missing) == 0 {
					r.folder.SetAside(r.revision)
				}
				r.revision = ""
				p.release(r)
			})
		}
	}
}

// census returns the idle processes, and how many folders are in use by turns and spares.
func (p *pool) census() (idle []*process.Process, taken int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.idle {
		if r.cli != nil {
			idle = append(idle, r.cli.Process)
		}
	}
	return idle, len(p.taken)
}

// trimPool closes idle CLIs by age and by memory, until ctx ends.
func (w *Worker) trimPool(ctx context.Context) {
	idleLimit := w.Settings.Idle.Duration
	every(ctx, min(idleLimit/2, 5*time.Second), func() {
		w.pool.closeIdle(func(r *resident) bool { return time.Since(r.lastUsed) > idleLimit })
		w.trimToFit()
	})
}

// trimToFit closes the least recently used CLIs until the rest fit the budget.
func (w *Worker) trimToFit() {
	sizes, room := w.memoryUse()
	w.pool.closeIdle(func(r *resident) bool {
		if r.cli != nil {
			room -= sizes[r.cli.Process]
		}
		return r.cli != nil && room < 0
	})
}

// memoryUse measures the idle CLIs, and returns what the busy ones and the spares leave for them.
func (w *Worker) memoryUse() (idle map[*process.Process]int64, room int64) {
	processes, taken := w.pool.census()
	return process.Memory(processes), w.capacity.memory - int64(taken*w.about.MemoryMB)<<20
}
