package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func (l *Launcher) probeSandbox() *probeResult[agent.Sandbox] {
	return l.sandboxProbe.start(l, func(ctx context.Context, launch agent.Launch) (agent.Sandbox, error) {
		if launch.Confined() || l.whyNoShell() == nil {
			return agent.Sandbox{}, nil
		}
		return l.adapter.CheckSandbox(ctx, launch), nil
	})
}

// Readiness says whether the agent can take turns. It waits for the probes and for the first check of a confined
// agent's key, or until ctx ends.
func (l *Launcher) Readiness(ctx context.Context) bus.Readiness {
	if _, err := l.program(); err == nil {
		version := l.probeVersion()
		ownSandbox := l.probeSandbox()
		l.startAccessCheck()
		// KnownReadiness reads their outcomes.
		l.access.wait(ctx)
		_, _ = version.wait(ctx)
		_, _ = ownSandbox.wait(ctx)
	}
	return l.KnownReadiness()
}

// KnownReadiness is Readiness without the wait. It leaves out what a running probe has yet to show.
func (l *Launcher) KnownReadiness() bus.Readiness {
	tested := clis.Tested(l.Agent.Package)
	if _, err := l.program(); err != nil {
		return bus.Readiness{Tested: tested, Problem: job.AsError(err, job.AgentUnavailable).Detail}
	}
	account := l.adapter.Account(l.host)
	version, versionErr := l.probeVersion().peek()
	l.startAccessCheck()
	readiness := bus.Readiness{Version: version, Tested: tested, Login: account.Login}
	if problem := cmp.Or(account.Problem, l.access.problem()); problem != "" {
		readiness.Problem = problem + l.whereKeysAre()
	}
	if err := agent.CheckSkills(l.skills()); err != nil {
		readiness.Problem = err.Error()
	}
	switch {
	case errors.Is(versionErr, errProbePending), l.Agent.Foreign:
	case versionErr != nil:
		readiness.Problem = fmt.Sprintf("`%s --version` fails, so install it again: %v", l.Agent.Name, versionErr)
	case clis.IsTested(l.Agent.Package, version):
		readiness.Tested = version
	default:
		readiness.Limits = append(readiness.Limits,
			fmt.Sprintf("version %s is untested; if turns fail, run `npm install -g %s@%s`", version, l.Agent.Package, tested))
	}
	if ownSandbox, _ := l.probeSandbox().peek(); ownSandbox.Problem != "" {
		readiness.Limits = append(readiness.Limits, ownSandbox.Problem)
	}
	if limit := l.SandboxLimit(); limit != "" {
		readiness.Limits = append(readiness.Limits, limit)
	}
	for _, warning := range account.Warnings {
		if warning != "" {
			readiness.Limits = append(readiness.Limits, warning)
		}
	}
	readiness.Ready = readiness.Problem == ""
	return readiness
}

// whereKeysAre returns a sentence to add to a problem with the credentials, if the Helm chart has set them.
func (l *Launcher) whereKeysAre() string {
	if l.Settings.ChartValues == "" {
		return ""
	}
	return fmt.Sprintf(". In the chart, variables come from the Secret that %s.existingSecret names, and from %[1]s.env",
		l.Settings.ChartValues)
}

// Examine says whether an agent could take turns on this machine. It needs no worker.
func Examine(ctx context.Context, adapter agent.Adapter, settings *config.Settings) (bus.Readiness, error) {
	dir, err := os.MkdirTemp("", tempPrefix)
	if err != nil {
		return bus.Readiness{}, err
	}
	defer os.RemoveAll(dir)
	l, err := New(adapter, settings, Site{ProbeRoot: config.RealPath(dir)})
	if err != nil {
		return bus.Readiness{}, err
	}
	defer l.Close()
	return l.Readiness(ctx), nil
}
