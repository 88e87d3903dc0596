package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/job"
)

// maxProfiles bounds the cache. The least recently used profile is dropped first.
const maxProfiles = 1024

// Profiles holds the settings of the local engine's clients, each loaded from one client's environment. They include API keys,
// so they stay in memory, and a job carries only the random name of its profile. Profiles is safe for concurrent use.
type Profiles struct {
	own *Settings

	mu sync.Mutex
	// names maps the digest of an environment to the name of its profile.
	names  map[[sha256.Size]byte]string
	byName *lru.Cache[string, profile]
}

type profile struct {
	digest   [sha256.Size]byte
	settings *Settings
}

// NewProfiles returns a set that holds only this process's own settings, whose name is empty.
func NewProfiles(own *Settings) *Profiles {
	p := &Profiles{own: own, names: map[[sha256.Size]byte]string{}}
	// Only Add evicts, and it holds mu. The size is positive, so there is no error.
	p.byName, _ = lru.NewWithEvict(maxProfiles, func(_ string, evicted profile) { delete(p.names, evicted.digest) })
	return p
}

// Add returns the name and the settings for an environment, given as a JSON object. The same bytes give the same profile.
func (p *Profiles) Add(environment []byte) (string, *Settings, error) {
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
	settings, err := Load(env)
	if err != nil {
		return "", nil, err
	}
	// These paths decide what agents must not read, so they are the engine's whatever the client says.
	settings.DataDir = p.own.DataDir
	settings.StateFile = p.own.StateFile
	settings.SecretFiles = append(settings.SecretFiles, p.own.SecretFiles...)
	settings.Isolation = cmp.Or(settings.Isolation, p.own.Isolation)
	name := job.NewToken()
	p.names[digest] = name
	p.byName.Add(name, profile{digest: digest, settings: settings})
	return name, settings, nil
}

// Get returns the settings with that name. For an unknown name it returns the process's own settings, and false.
func (p *Profiles) Get(name string) (*Settings, bool) {
	if known, ok := p.byName.Get(name); ok {
		return known.settings, true
	}
	return p.own, name == ""
}
