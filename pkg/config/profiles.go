package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/job"
)

const maxProfiles = 1024

// Profiles are the settings of the local engine's clients, each made from that client's environment.
// They hold keys, so they stay in memory, and a job carries only a profile's random name.
type Profiles struct {
	own    *Settings
	mu     sync.Mutex
	names  map[[sha256.Size]byte]string
	byName *lru.Cache[string, profile]
}

type profile struct {
	digest   [sha256.Size]byte
	settings *Settings
}

// NewProfiles starts with this process's own settings, which go by the empty name.
func NewProfiles(own *Settings) *Profiles {
	p := &Profiles{own: own, names: map[[sha256.Size]byte]string{}}
	// Only Add evicts, and it holds mu. The size is positive, so there is no error.
	p.byName, _ = lru.NewWithEvict(maxProfiles, func(_ string, evicted profile) { delete(p.names, evicted.digest) })
	return p
}

// Add returns the profile for an environment in JSON. The same environment gives the same profile.
func (p *Profiles) Add(environment []byte) (name string, settings *Settings, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	digest := sha256.Sum256(environment)
	if known, ok := p.byName.Get(p.names[digest]); ok {
		return p.names[digest], known.settings, nil
	}
	var env map[string]string
	if err := json.Unmarshal(environment, &env); err != nil {
		return "", nil, err
	}
	if settings, err = Load(env); err != nil {
		return "", nil, err
	}
	// What the engine keeps from agents is not the client's to choose.
	settings.DataDir = p.own.DataDir
	settings.StateFile = p.own.StateFile
	settings.SecretFiles = append(settings.SecretFiles, p.own.SecretFiles...)
	settings.Isolation = cmp.Or(settings.Isolation, p.own.Isolation)
	name = job.NewToken()
	p.names[digest] = name
	p.byName.Add(name, profile{digest: digest, settings: settings})
	return name, settings, nil
}

// Get returns the settings with that name. For an unknown one it returns the process's own, and false.
func (p *Profiles) Get(name string) (*Settings, bool) {
	if known, ok := p.byName.Get(name); ok {
		return known.settings, true
	}
	return p.own, name == ""
}
