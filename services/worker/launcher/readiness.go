package launcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func (l *Launcher) probeSandbox() *probeResult[agent.Sandbox] {
	return l.sandbox.run(l, func(ctx context.Context, launch agent.Launch) (agent.Sandbox, error) {
		if l.host.Confined() {
			return agent.Sandbox{}, nil
		}
		return l.adapter.CheckSandbox(ctx, launch), nil
	})
}

// Readiness says whether the agent can take turns. What has to be learnt by running the CLI is
// left out if ctx ends first.
func (l *Launcher) Readiness(ctx context.Context) bus.Readiness {
	account := l.adapter.Account(l.host)
	readiness := bus.Readiness{Tested: clis.Tested(l.about.Package), Login: account.Login, Problem: account.Problem}
	if _, err := l.program(); err != nil {
		return bus.Readiness{Tested: readiness.Tested, Problem: job.AsError(err, job.AgentUnavailable).Detail}
	}
	versionProbe := l.probeVersion()
	sandboxProbe := l.probeSandbox()
	var err error
	switch readiness.Version, err = versionProbe.wait(ctx); {
	case errors.Is(err, errPending), l.about.Foreign:
	case err != nil:
		readiness.Problem = fmt.Sprintf("`%s --version` fails, so install it again: %v", l.about.Name, err)
	case clis.IsTested(l.about.Package, readiness.Version):
		readiness.Tested = readiness.Version
	default:
		readiness.Limits = append(readiness.Limits, fmt.Sprintf("version %s is untested; if turns fail, run `npm install -g %s@%s`",
			readiness.Version, l.about.Package, readiness.Tested))
	}
	if sandbox, _ := sandboxProbe.wait(ctx); sandbox.Problem != "" {
		readiness.Limits = append(readiness.Limits, sandbox.Problem)
	}
	if account.Warning != "" {
		readiness.Limits = append(readiness.Limits, account.Warning)
	}
	readiness.Ready = readiness.Problem == ""
	return readiness
}

// Close ends the probes that are still running, and waits until they have cleared up.
func (l *Launcher) Close() {
	l.end()
	l.version.join()
	l.sandbox.join()
	l.home.join()
}
