package launcher

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// maxProfiles bounds the launchers that are kept for local clients.
const maxProfiles = 256

// Registry holds an agent's launchers: one for the worker's own settings, and one for each profile, which is the
// settings of a local client. It is safe for concurrent use.
type Registry struct {
	own       *Launcher
	profiles  *config.Profiles
	byProfile *lru.Cache[string, *Launcher]
}

// NewRegistry takes the arguments of New, and the profiles that jobs may name.
func NewRegistry(adapter agent.Adapter, settings *config.Settings, site Site, profiles *config.Profiles) (*Registry, error) {
	byProfile, err := lru.NewWithEvict(maxProfiles, func(_ string, evicted *Launcher) { evicted.Close() })
	if err != nil {
		return nil, err
	}
	own, err := New(adapter, settings, site)
	if err != nil {
		return nil, err
	}
	return &Registry{own: own, profiles: profiles, byProfile: byProfile}, nil
}

// Own returns the launcher with the worker's own settings.
func (r *Registry) Own() *Launcher { return r.own }

// For returns the launcher for a profile, or Own if the profile is empty.
func (r *Registry) For(profile string) (*Launcher, error) {
	if profile == "" {
		return r.own, nil
	}
	if l, ok := r.byProfile.Get(profile); ok {
		return l, nil
	}
	settings, known := r.profiles.Get(profile)
	if !known {
		return nil, job.Errorf(job.AgentUnavailable,
			"the engine was restarted, and does not store its clients' environments: send this again")
	}
	l, err := New(r.own.adapter, settings, r.own.site)
	if err != nil {
		return nil, job.AsError(err, job.AgentUnavailable)
	}
	if earlier, found, _ := r.byProfile.PeekOrAdd(profile, l); found {
		l.Close()
		return earlier, nil
	}
	return l, nil
}

// Close closes all launchers.
func (r *Registry) Close() {
	r.byProfile.Purge()
	r.own.Close()
}
