// Package auth says who a request comes from, and what they may do.
//
// Directory knows the callers: those whose tokens are settings, those of the callers file, and the people of an OIDC Provider.
// Authenticator applies it to HTTP requests, keeps the console's sessions, and ends a request whose caller loses access.
// Guard keeps other sites' pages out.
package auth

import (
	"crypto/sha256"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const ownerName = "owner"

// digest is the hash of a token. Callers are looked up by it, so the time that a look-up takes reveals nothing of any token.
type digest = [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

// owner returns the caller who may do everything.
func owner(settings *config.Settings) *service.Caller {
	return &service.Caller{
		Name:    ownerName,
		ID:      service.CallerID(ownerName),
		Agents:  settings.Agents(),
		Ceiling: job.Full,
		Slots:   int(settings.MaxRunningOwner),
		Repos:   job.RepoAccess{All: true},
		Push:    true,
		Admin:   true,
	}
}

// callersInSettings returns the callers whose tokens are settings: the owner, and one for each agent that has a token.
func callersInSettings(settings *config.Settings) map[digest]*service.Caller {
	callers := map[digest]*service.Caller{}
	if settings.Token != "" {
		callers[digestOf(settings.Token)] = owner(settings)
	}
	ceiling := job.Edit
	if settings.Permission.Exceeds(ceiling) {
		ceiling = settings.Permission
	}
	for _, agent := range settings.Agents() {
		if token := settings.ForAgent(agent, "TOKEN"); token != "" {
			callers[digestOf(token)] = &service.Caller{
				Name:    agent,
				ID:      service.CallerID(agent),
				Agents:  []string{agent},
				Ceiling: ceiling,
				Slots:   int(settings.MaxRunning),
				Repos:   job.RepoAccess{All: true},
			}
		}
	}
	return callers
}
