package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

// hideKeys returns the host as one CLI is to see it: with the proxy for its model, and stand-ins
// for the keys. The client is nil if the CLI goes to its model directly.
func (l *Launcher) hideKeys() (agent.Host, *keyproxy.Client, error) {
	host := l.host
	api := l.about.API
	keys := map[string]string{}
	if !host.Confined() && !api.AlwaysProxied {
		return host, nil, nil
	}
	host.Env = maps.Clone(host.Env)
	for _, name := range api.Keys {
		if key := strings.TrimSpace(host.Env[name]); key != "" {
			host.Env[name] = "agentshim-" + rand.Text()
			keys[host.Env[name]] = key
		}
	}
	if len(keys) == 0 {
		return host, nil, nil
	}
	proxy, err := l.proxy()
	if err != nil {
		return host, nil, job.Errorf(job.AgentUnavailable, "%s: %v", api.URL, err)
	}
	host.ModelURL = l.modelURL()
	host.Env[api.URL] = proxy.URL
	direct := strings.TrimPrefix(cmp.Or(host.Env["NO_PROXY"], host.Env["no_proxy"])+",127.0.0.1", ",")
	host.Env["NO_PROXY"] = direct
	host.Env["no_proxy"] = direct
	return host, proxy.NewClient(keys), nil
}

func (l *Launcher) modelURL() string {
	return cmp.Or(l.host.Env[l.about.API.URL], l.about.API.DefaultURL)
}

// startProxy is called once, when a CLI first needs it.
func (l *Launcher) startProxy() (*keyproxy.Proxy, error) {
	proxy, err := keyproxy.Start(l.modelURL(), l.Settings)
	if err == nil {
		context.AfterFunc(l.lifetime, proxy.Close)
	}
	return proxy, err
}

// Run takes a turn, for the length of which the CLI's stand-in keys work.
func (c *CLI) Run(ctx context.Context, turn agent.Turn) (agent.Result, error) {
	if c.proxied != nil {
		defer c.proxied.Allow()()
	}
	return c.Session.Run(ctx, turn)
}

// IsProxied reports whether the CLI was given the key proxy for its model.
func (c *CLI) IsProxied() bool { return c.proxied != nil }

// EndRequests cuts off the model requests of the CLI and its commands. It returns the tokens that
// the key proxy has counted for them since the last call, if any request went through it.
func (c *CLI) EndRequests() (usage job.Usage, counted bool) {
	if c.proxied == nil {
		return job.Usage{}, false
	}
	return c.proxied.EndTurn()
}
