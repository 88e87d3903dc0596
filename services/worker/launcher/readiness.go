package launcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/pack"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// probe remembers what a short run of the CLI showed, until the program changes.
type probe struct {
	mu      sync.Mutex
	program string
	result  *probeResult
}

// probeResult may be read once done is closed.
type probeResult struct {
	done chan struct{}
	text string
	err  error
}

// run starts the probe if it has not run for the present program, and does not wait for it.
func (p *probe) run(l *Launcher, look func(context.Context, agent.Launch) (string, error)) *probeResult {
	program, _ := l.program() // a missing one fails the probe
	if info, err := os.Stat(program); err == nil {
		program += info.ModTime().String()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.result == nil || p.program != program {
		result := &probeResult{done: make(chan struct{})}
		p.program, p.result = program, result
		go func() {
			defer close(result.done)
			result.text, result.err = l.inScratch(look)
		}()
	}
	return p.result
}

// inScratch gives look folders of its own, and removes them afterwards.
func (l *Launcher) inScratch(look func(context.Context, agent.Launch) (string, error)) (string, error) {
	ctx, cancel := context.WithTimeout(l.lifetime, startTimeout)
	defer cancel()
	folder := l.seat.NewFolder()
	launch, err := Key{Launcher: l, Permission: job.Read}.prepare(folder, nil)
	defer func() { _ = errors.Join(folder.Remove(), pack.RemoveAll(launch.Temp)) }() // the janitor gets what is left
	if err != nil {
		return "", err
	}
	return look(ctx, launch)
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+[\w.+-]*`)

func (l *Launcher) probeVersion() *probeResult {
	return l.version.run(l, func(ctx context.Context, launch agent.Launch) (string, error) {
		// Whatever the CLI writes as it starts stays out of the user's home.
		out, err := launch.Output(ctx, "", map[string]string{"HOME": launch.Home}, "--version")
		return versionNumber.FindString(out), err
	})
}

func (l *Launcher) probeSandbox() *probeResult {
	return l.sandbox.run(l, func(ctx context.Context, launch agent.Launch) (string, error) {
		if l.host.Confined() {
			return "", nil
		}
		return "", l.adapter.CheckSandbox(ctx, launch)
	})
}

func (r *probeResult) wait(ctx context.Context) (finished bool) {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (l *Launcher) sandboxError(ctx context.Context) error {
	if result := l.probeSandbox(); result.wait(ctx) {
		return result.err
	}
	return context.Cause(ctx)
}

// Readiness says whether the agent can take turns. What has to be learnt by running the CLI is
// left out if ctx ends first.
func (l *Launcher) Readiness(ctx context.Context) bus.Readiness {
	account := l.adapter.Account(l.host)
	readiness := bus.Readiness{Tested: clis.Tested(l.about.Package), Login: account.Login, Problem: account.Problem}
	if _, err := l.program(); err != nil {
		return bus.Readiness{Tested: readiness.Tested, Problem: job.AsError(err, job.AgentUnavailable).Detail}
	}
	version, sandbox := l.probeVersion(), l.probeSandbox()
	if version.wait(ctx) {
		readiness.Version = version.text
		if version.err != nil {
			readiness.Problem = fmt.Sprintf("`%s --version` fails, so install it again: %v", l.about.Name, version.err)
		} else if version.text != readiness.Tested {
			readiness.Limits = append(readiness.Limits, fmt.Sprintf("version %s is untested; if turns fail, run `npm install -g %s@%s`",
				version.text, l.about.Package, readiness.Tested))
		}
	}
	if sandbox.wait(ctx) && sandbox.err != nil {
		readiness.Limits = append(readiness.Limits, sandbox.err.Error())
	}
	readiness.Ready = readiness.Problem == ""
	return readiness
}

// Close ends the probes that are still running, and waits until they have cleared up.
func (l *Launcher) Close() {
	l.end()
	for _, p := range []*probe{&l.version, &l.sandbox} {
		p.mu.Lock()
		if p.result != nil {
			<-p.result.done
		}
		p.mu.Unlock()
	}
}
