package shell

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/network"
	"github.com/agentshim/agentshim/services/worker/shell/repos"
	"github.com/agentshim/agentshim/services/worker/shell/runner"
	"github.com/agentshim/agentshim/services/worker/shell/toolchain"
)

// gitSettings are for GIT_CONFIG_PARAMETERS. The keys that sign are hidden, and the end of a turn would cut a repack off.
const gitSettings = "'commit.gpgsign=false' 'tag.gpgsign=false' 'gc.auto=0' 'maintenance.auto=false'"

// startSandbox builds a sandbox, whose network lasts until ctx ends. Call release once the sandbox is gone.
func (p *policy) startSandbox(ctx context.Context, refused func(sandbox.Refusal)) (_ *runner.Sandbox, release func(), err error) {
	o := p.options
	answers := o.Tools.Ask(ctx)
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	// What a turn that only reads leaves in a cache must not run in one that may write.
	caches := filepath.Join(o.Temp, "caches")
	release = func() {}
	if o.Permission == job.Edit {
		if caches, release, err = (Caches{Dir: o.Settings.CachesDir()}).acquire(p.repository(ctx)); err != nil {
			return nil, nil, err
		}
	}
	plan := o.networkPlan(answers)
	box, err := runner.Start(p.spec(answers, plan, config.RealPath(caches)), refused)
	if err != nil {
		release()
		return nil, nil, err
	}
	listeners, err := toListeners(box.Listeners)
	if err != nil {
		box.End()
		<-box.Gone()
		release()
		return nil, nil, err
	}
	plan.Serve(ctx, listeners, o.Env, box.Tell)
	return box, release, nil
}

func (p *policy) spec(answers toolchain.Answers, plan network.Plan, caches string) runner.Spec {
	o := p.options
	view := p.view
	view.Layers = []sandbox.Layer{{Path: tmp(), Store: filepath.Join(o.Temp, "layer"), Cover: true}}
	for _, cache := range o.Tools.Machine.Caches(answers) {
		layer := sandbox.Layer{Path: cache.Path, Store: filepath.Join(caches, cache.Name), Variable: cache.Variable}
		view.Layers = append(view.Layers, layer)
	}
	view.Read = slices.Concat(view.Read, config.RealPaths([]string{answers.GoSources()}))
	view.Replace = maps.Clone(view.Replace)
	if hosts, err := os.ReadFile(hostsFile); err == nil && plan.Hosts() != "" {
		view.Replace[config.RealPath(hostsFile)] = plan.Hosts() + string(hosts)
	}
	env := p.variables()
	maps.Copy(env, plan.Env())
	// pnpm takes its store for another disk's, and would make a new one in the workspace.
	store := o.Tools.Machine.PnpmStore()
	if agent.Exists(store) && agent.Exists(filepath.Join(cmp.Or(p.finder.Checkout.Top, o.Dir), "pnpm-lock.yaml")) {
		env["npm_config_store_dir"] = store
		env["pnpm_config_store_dir"] = store
	}
	return runner.Spec{
		View:           view,
		Permission:     o.Permission,
		Home:           o.home(),
		Secrets:        o.secrets(),
		Listen:         plan.Listen(),
		Env:            env,
		RegistryLogins: p.logins,
		MachinePorts:   runner.ListeningPorts(),
	}
}

const hostsFile = "/etc/hosts"

// variables returns what to lay over the commands' environment in any sandbox. An empty value takes a variable out.
func (p *policy) variables() map[string]string {
	o := p.options
	env := map[string]string{
		"TMPDIR":                o.commandsTemp(),
		"GIT_CONFIG_PARAMETERS": strings.TrimSpace(o.Env["GIT_CONFIG_PARAMETERS"] + " " + gitSettings),
	}
	for _, name := range o.SecretVariables {
		env[name] = ""
	}
	for _, name := range toolchain.Variables() {
		// Naming a variable in SHIM_PASS_ENV passes it with the login in it.
		if masked := redact.Credentials(o.Env[name]); masked != o.Env[name] && !slices.Contains(o.Settings.PassEnv, name) {
			env[name] = masked
		}
	}
	return env
}

// allowed returns what commands may reach.
func (o Options) allowed(answers toolchain.Answers) []config.Destination {
	setting := o.Settings.NetworkAllow
	switch {
	case o.Permission != job.Edit:
		return nil
	case setting.NoRegistries:
		return setting.Destinations
	}
	return slices.Concat(setting.Destinations, o.Tools.Machine.Registries(answers))
}

// Reachable returns what commands may reach now.
func (o Options) Reachable(ctx context.Context) []config.Destination {
	return o.allowed(o.Tools.Ask(ctx))
}

func (o Options) networkPlan(answers toolchain.Answers) network.Plan {
	goProxy := answers.GoProxy()
	if o.Permission != job.Edit || o.Settings.NetworkAllow.NoRegistries {
		goProxy = ""
	}
	return network.NewPlan(o.allowed(answers), goProxy)
}

// repository identifies the turn's set of caches. A repository's worktrees and copies share one.
func (p *policy) repository(ctx context.Context) string {
	o := p.options
	if o.Origin != "" {
		return cmp.Or(repos.Enclosing(ctx, p.finder.Git, o.Origin, "").CommonDir, o.Origin)
	}
	return cmp.Or(o.Repository, p.finder.Checkout.CommonDir, o.Dir)
}

// toListeners closes the files.
func toListeners(files []*os.File) ([]net.Listener, error) {
	var listeners []net.Listener
	var errs []error
	for _, file := range files {
		listener, err := net.FileListener(file)
		if err == nil {
			listeners = append(listeners, listener)
		}
		errs = append(errs, err, file.Close())
	}
	if err := errors.Join(errs...); err != nil {
		for _, listener := range listeners {
			_ = listener.Close()
		}
		return nil, err
	}
	return listeners, nil
}
