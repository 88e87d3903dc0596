package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

// hideKeys returns the host as one CLI is to see it: with the key proxy as its model API, and stand-ins for the keys.
// The client is nil if the CLI is to reach its model directly.
func (l *Launcher) hideKeys() (agent.Host, *keyproxy.Client, error) {
	host := l.host
	api := l.Agent.API
	if !host.Confined() && !api.AlwaysProxied {
		return host, nil, nil
	}
	host.Env = maps.Clone(host.Env)
	keysByStandIn := map[string]string{}
	for _, name := range api.Keys {
		if key := strings.TrimSpace(host.Env[name]); key != "" {
			standIn := "agentshim-" + rand.Text()
			host.Env[name] = standIn
			keysByStandIn[standIn] = key
		}
	}
	if len(keysByStandIn) == 0 {
		return host, nil, nil
	}
	proxy, err := l.proxy()
	if err != nil {
		return agent.Host{}, nil, job.Errorf(job.AgentUnavailable, "%s: %v", api.URL, err)
	}
	host.ModelURL = l.modelURL()
	host.Env[api.URL] = proxy.URL
	maps.Copy(host.Env, egress.DirectLoopback(host.Env))
	return host, proxy.NewClient(keysByStandIn), nil
}

// modelURL returns the address of the real model API.
func (l *Launcher) modelURL() string {
	return cmp.Or(l.host.Env[l.Agent.API.URL], l.Agent.API.DefaultURL)
}

func (l *Launcher) startProxy() (*keyproxy.Proxy, error) {
	proxy, err := keyproxy.Start(l.modelURL(), l.Settings)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.lifetime, proxy.Close)
	return proxy, nil
}
