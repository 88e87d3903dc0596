package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/egress"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

// hideKeys returns the host as one CLI is to see it: with the key proxy as its model API, and stand-ins for the keys.
// The client is nil if the CLI is to reach its model directly.
func (l *Launcher) hideKeys() (agent.Host, *keyproxy.Client, error) {
	host := l.host
	api := l.Agent.API
	if !host.Confined() && (!api.AlwaysProxied || api.Bypasses(host)) {
		return host, nil, nil
	}
	cloudAPI, err := l.cloudAPI()
	if err != nil {
		return agent.Host{}, nil, job.Errorf(job.AuthError, "%s: %v", l.Agent.Name, err)
	}
	if cloudAPI != nil {
		return l.hideCloud(cloudAPI)
	}
	host.Env = maps.Clone(host.Env)
	keysByStandIn := map[string]string{}
	for _, name := range api.Keys {
		if key := strings.TrimSpace(host.Env[name]); key != "" {
			standIn := newStandIn()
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

// hideCloud is hideKeys for a CLI whose model a cloud serves. The launcher's host already lacks that cloud's credentials.
func (l *Launcher) hideCloud(api *cloud.API) (agent.Host, *keyproxy.Client, error) {
	proxy, err := l.proxy()
	if err != nil {
		return agent.Host{}, nil, job.AsError(err, job.AgentUnavailable)
	}
	standIn := newStandIn()
	host := l.host
	host.ModelURL = api.Routes[0].BaseURL
	host.Env = maps.Clone(host.Env)
	for _, name := range l.Agent.API.Keys {
		delete(host.Env, name)
	}
	maps.Copy(host.Env, api.Variables(proxy.URL, standIn))
	maps.DeleteFunc(host.Env, func(_, value string) bool { return value == "" })
	maps.Copy(host.Env, egress.DirectLoopback(host.Env))
	return host, proxy.NewClient(map[string]string{standIn: ""}), nil
}

func newStandIn() string { return "agentshim-" + rand.Text() }

func (l *Launcher) findCloud() (*cloud.API, error) {
	if !l.host.Confined() || l.Agent.API.Cloud == nil {
		return nil, nil
	}
	return l.Agent.API.Cloud(l.lifetime, l.Settings.Env)
}

// modelURL returns the address of the real model API.
func (l *Launcher) modelURL() string {
	return cmp.Or(l.host.Env[l.Agent.API.URL], l.Agent.API.DefaultURL)
}

func (l *Launcher) startProxy() (*keyproxy.Proxy, error) {
	cloudAPI, err := l.cloudAPI()
	if err != nil {
		return nil, err
	}
	var proxy *keyproxy.Proxy
	if cloudAPI != nil {
		proxy, err = keyproxy.StartRoutes(cloudAPI.Routes, l.Settings)
	} else {
		proxy, err = keyproxy.Start(l.modelURL(), l.Settings)
	}
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.lifetime, proxy.Close)
	return proxy, nil
}
