package launcher

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"runtime/debug"
	"sync"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// probe remembers what a short run of the CLI showed, until the program changes.
type probe[T any] struct {
	mu      sync.Mutex
	program string
	result  *probeResult[T]
}

// probeResult may be read once done is closed.
type probeResult[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// run starts the probe if it has not run for the present program, and does not wait for it.
func (p *probe[T]) run(l *Launcher, look func(context.Context, agent.Launch) (T, error)) *probeResult[T] {
	program, _ := l.program() // a missing one fails the probe
	if info, err := os.Stat(program); err == nil {
		program += info.ModTime().String()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.result == nil || p.program != program {
		p.program = program
		p.result = &probeResult[T]{done: make(chan struct{})}
		go p.result.fill(l, look)
	}
	return p.result
}

// fill gives look folders of its own, and removes them afterwards.
func (r *probeResult[T]) fill(l *Launcher, look func(context.Context, agent.Launch) (T, error)) {
	defer close(r.done)
	defer func() {
		if value := recover(); value != nil {
			slog.Error("a probe panicked", "panic", value, "stack", string(debug.Stack()))
			r.err = errors.New("the worker hit a bug while it tried the CLI: see its log")
		}
	}()
	ctx, cancel := context.WithTimeout(l.lifetime, startTimeout)
	defer cancel()
	// A probe asks no model, so it is given no key.
	host := l.host
	folder := l.seat.NewFolder()
	host.Env = maps.Clone(host.Env)
	for _, name := range l.about.API.Keys {
		delete(host.Env, name)
	}
	launch, err := Key{Launcher: l, Permission: job.Read}.prepare(host, folder, func(*process.Process) {})
	defer func() { _ = errors.Join(folder.Remove(), disk.RemoveAll(launch.Temp)) }() // the janitor gets what is left
	r.err = err
	if err == nil {
		r.value, r.err = look(ctx, launch)
	}
}

var errPending = errors.New("the probe has not ended")

// wait returns errPending if ctx ends before the probe does.
func (r *probeResult[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	select {
	case <-r.done:
		return r.value, r.err
	default:
		return value, errPending
	}
}

// join waits for a probe that is running.
func (p *probe[T]) join() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.result != nil {
		<-p.result.done
	}
}
