// Package launcher starts one agent's CLI as the settings say. It finds the program, builds its environment and its
// sandbox, and hands these to the agent's adapter. It also knows the CLI's version, and whether the agent is ready.
package launcher

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/toolchain"
)

// A start takes a second or two on an idle machine, and ten in a burst of starts.
const startTimeout = 90 * time.Second

// Launcher starts one agent's CLI under one set of settings. It is safe for concurrent use.
type Launcher struct {
	Settings *config.Settings
	// Secrets are masked in all that the CLI says.
	Secrets redact.Secrets
	Agent   agent.Description

	adapter     agent.Adapter
	site        Site
	host        agent.Host
	confinement confinement
	// tools is asked about the user's toolchains, for the commands of a CLI that is not confined.
	tools *toolchain.Asker
	// proxy starts the key proxy when it is first called.
	proxy func() (*keyproxy.Proxy, error)
	// cloudAPI returns the cloud that serves a confined agent's model, or nil if there is none.
	cloudAPI func() (*cloud.API, error)

	versionProbe probe[string]
	sandboxProbe probe[agent.Sandbox]
	homeProbe    probe[map[string][]byte]
	access       accessCheck
	// lifetime ends at Close. It bounds the probes and the key proxy, which belong to no single call.
	lifetime context.Context
	end      context.CancelFunc
}

// New returns a launcher, or the error of Check.
func New(adapter agent.Adapter, settings *config.Settings, site Site) (*Launcher, error) {
	if err := Check(adapter, settings); err != nil {
		return nil, err
	}
	l := &Launcher{
		Settings: settings,
		Secrets:  settings.Secrets(),
		Agent:    adapter.Describe(),
		adapter:  adapter,
		site:     site,
	}
	l.host = newHost(settings, l.Agent)
	l.confinement = confinement{settings: settings, secretPaths: l.host.Secrets}
	l.tools = toolsFor(settings, l.agentConfig())
	l.cloudAPI = sync.OnceValues(l.findCloud)
	l.proxy = sync.OnceValues(l.startProxy)
	l.lifetime, l.end = context.WithCancel(context.Background())
	return l, nil
}

// Check fails if the settings ask for an isolation that this machine cannot give, or that would not keep the secrets.
// It is what New checks, for a worker that is not to wait for its servers first.
func Check(adapter agent.Adapter, settings *config.Settings) error {
	if err := container.Check(settings); err != nil {
		return err
	}
	host := newHost(settings, adapter.Describe())
	if !host.Confined() {
		return nil
	}
	return confinement{settings: settings, secretPaths: host.Secrets}.check()
}

// newHost gives a CLI the user's home only under the user isolation. Even then, an unknown CLI is confined if it can be.
func newHost(settings *config.Settings, about agent.Description) agent.Host {
	host := agent.Host{Env: settings.Env}
	secretPaths := settings.SecretPaths()
	if settings.Isolation == config.IsolateUser && (!about.Foreign || sandbox.Version(settings) == 0) {
		host.UserHome = settings.Home()
		host.UserMCP = settings.UserMCP
	}
	if settings.Isolation != config.IsolateUser { // The worker signs, so nothing that it starts needs a cloud's credentials.
		host.Env = settings.EnvWithoutClouds()
		secretPaths = append(secretPaths, settings.CloudPaths()...)
	}
	for _, path := range secretPaths {
		host.Secrets = append(host.Secrets, config.RealPath(path))
	}
	return host
}

// Close stops the key proxy and the running probes, and waits until the probes have cleared up.
func (l *Launcher) Close() {
	l.end()
	l.versionProbe.join()
	l.sandboxProbe.join()
	l.homeProbe.join()
	l.access.join()
}

// OffLimits returns the paths that a CLI's working directory must not overlap. Landlock grants a directory whole,
// so a confined CLI could otherwise read the service's secrets and the other conversations.
func (l *Launcher) OffLimits() []string {
	if !l.host.Confined() {
		return nil
	}
	return l.confinement.privatePaths()
}

// agentConfig returns the agent's entry in the agents file.
func (l *Launcher) agentConfig() config.Agent { return l.Settings.Custom.Agents[l.Agent.Name] }

// skills returns the operator's folders of skills for the agent.
func (l *Launcher) skills() []string {
	var folders []string
	for _, folder := range l.agentConfig().Skills {
		folders = append(folders, l.Settings.ExpandHome(folder))
	}
	return folders
}

// program returns the CLI's path. It looks each time, so installing or upgrading a CLI needs no restart.
func (l *Launcher) program() (string, error) {
	about := l.Agent
	name := cmp.Or(l.Settings.ForAgent(about.Name, "BIN"), about.Program, about.Name)
	path, err := l.lookPath(l.Settings.ExpandHome(name))
	if err != nil && about.Foreign {
		return "", job.Errorf(job.AgentUnavailable,
			"%s is not installed (%v): install it, or correct its command in SHIM_AGENTS_FILE", about.Name, err)
	}
	if err != nil {
		return "", job.Errorf(job.AgentUnavailable, "%s is not installed (%v): run `npm install -g %s@%s`, or set %s to its path",
			about.Title, err, about.Package, clis.Tested(about.Package), config.AgentVariable(about.Name, "BIN"))
	}
	if about.Native != nil && filepath.Ext(config.RealPath(path)) == ".js" {
		return about.Native(config.RealPath(path)), nil
	}
	return path, nil
}

func (l *Launcher) lookPath(name string) (string, error) {
	return process.Find(name, l.Settings.Env["PATH"])
}
