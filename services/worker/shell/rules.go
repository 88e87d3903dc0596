package shell

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/shell/repos"
)

// Outline returns as much of the rules as a CLI needs to know when the Shell enforces them. It searches nothing.
func Outline(ctx context.Context, o Options) agent.Rules {
	checkout := repos.Enclosing(ctx, o.git(), o.Dir, o.Within)
	hidden := slices.DeleteFunc(o.machine().Credentials(), o.isShown)
	return agent.Rules{
		Top:   checkout.Top,
		Write: o.writable(checkout),
		Hide:  slices.Concat(o.Secrets, slices.DeleteFunc(hidden, func(path string) bool { return !agent.Exists(path) })),
	}
}

// Rules returns the policy for a CLI's own sandbox. That cannot lay one folder over another or mask a file, so its commands
// begin with empty caches, and cannot read a file that holds a login at all.
func Rules(ctx context.Context, o Options) (agent.Rules, error) {
	if err := o.makeTemp(); err != nil {
		return agent.Rules{}, err
	}
	p, err := newPolicy(ctx, o)
	if err != nil {
		return agent.Rules{}, err
	}
	rules := Outline(ctx, o)
	rules.Hide = append(rules.Hide, p.logins...)
	rules.Env = p.variables()
	if runtime.GOOS == "linux" { // The CLIs would put placeholders there, on which git fails.
		rules.Remove = p.view.Forbid
	} else {
		rules.Protect = slices.Clone(p.view.Forbid)
	}
	for _, protected := range p.view.Protect {
		if p.isWritable(protected.Path) {
			rules.Protect = append(rules.Protect, protected.Path)
		}
	}
	rules.Temp = o.commandsTemp()
	if o.Permission != job.Edit {
		return rules, nil
	}

	answers := o.Tools.Ask(ctx)
	rules.Reach = o.allowed(answers)
	// The tools themselves keep these safe for turns that run side by side, so one set serves them all.
	set := config.RealPath(Caches{Dir: o.Settings.CachesDir()}.setFor(p.repository(ctx), 0))
	rules.Write = append(rules.Write, set)
	errs := []error{os.MkdirAll(set, 0o700), touch(set)}
	for _, cache := range o.Tools.Machine.Caches(answers) {
		if cache.Variable != "" {
			rules.Env[cache.Variable] = filepath.Join(set, cache.Name)
		}
	}
	return rules, errors.Join(errs...)
}
