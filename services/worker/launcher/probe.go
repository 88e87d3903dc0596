package launcher

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/panics"
)

var (
	errProbePending  = errors.New("the probe has not ended")
	errProbePanicked = errors.New("the worker hit a bug while it tried the CLI: see its log")
)

// probe caches what a short run of the CLI has shown, until the program changes. The zero value is ready for use.
type probe[T any] struct {
	mu sync.Mutex
	// program is the path and modification time of the program that result describes.
	program string
	result  *probeResult[T]
}

// start runs check in the background, unless it has run for the present program.
func (p *probe[T]) start(l *Launcher, check func(context.Context, agent.Launch) (T, error)) *probeResult[T] {
	program, _ := l.program() // A missing program fails the probe.
	if info, err := os.Stat(program); err == nil {
		program += info.ModTime().String()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.result != nil && p.program == program {
		return p.result
	}
	result := &probeResult[T]{done: make(chan struct{})}
	p.program = program
	p.result = result
	go func() {
		defer close(result.done)
		result.err = panics.Catch(func() (err error) {
			result.value, err = runProbe(l, check)
			return err
		})
		if errors.Is(result.err, panics.ErrPanicked) {
			result.err = errProbePanicked
		}
	}()
	return result
}

// join waits for a running probe to end.
func (p *probe[T]) join() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.result != nil {
		<-p.result.done
	}
}

// runProbe calls check with a launch in directories of its own, which it deletes afterwards.
func runProbe[T any](l *Launcher, check func(context.Context, agent.Launch) (T, error)) (T, error) {
	var none T
	if pod := l.site.Pod; pod != nil {
		if err := pod.Tools.Wait(l.lifetime); err != nil {
			return none, err
		}
	}
	ctx, cancel := context.WithTimeout(l.lifetime, startTimeout)
	defer cancel()
	// A probe asks no model, so it gets no key.
	host := l.host
	host.Env = maps.Clone(host.Env)
	for _, name := range l.Agent.API.Keys {
		delete(host.Env, name)
	}
	// The directory is named like a conversation's, so the janitor deletes it if we cannot.
	root := filepath.Join(l.site.probeRoot(), job.NewToken())
	defer func() { _ = disk.RemoveAll(root) }()
	dirs := Dirs{Home: filepath.Join(root, "home"), Work: filepath.Join(root, "work")}
	launch, err := newLaunch(ctx, Key{Launcher: l, Permission: job.Read}, host, dirs)
	if err != nil {
		return none, err
	}
	defer l.site.removeTemp(launch)
	return check(ctx, launch)
}

// probeResult is the outcome of one run of a probe. Its value and err may be read once done is closed.
type probeResult[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// peek returns the outcome, or errProbePending if the probe is still running.
func (r *probeResult[T]) peek() (T, error) {
	select {
	case <-r.done:
		return r.value, r.err
	default:
		var none T
		return none, errProbePending
	}
}

// wait blocks until the probe or ctx ends, and then returns what peek does.
func (r *probeResult[T]) wait(ctx context.Context) (T, error) {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	return r.peek()
}
