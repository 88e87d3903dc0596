// Package auth says who a token belongs to, and what they may do.
package auth

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Caller is who a call comes from, and their rights.
type Caller struct {
	Name string
	// ID is the name qualified by where it comes from. Contexts and jobs belong to it.
	ID     string
	Agents []string
	// Ceiling is the most that a turn of theirs may be permitted.
	Ceiling job.Permission
	// Slots is how many of their jobs may run at once.
	Slots int
	// DailyTokens is zero for no limit.
	DailyTokens int64
	Repos       job.RepoAccess
	Push        bool
	// Admin lets them see and stop the jobs of all callers.
	Admin bool
	// Guest says that they are not the operator, so their turns need the context isolation.
	Guest bool
}

// MayUse reports whether an agent is among theirs.
func (c *Caller) MayUse(agent string) bool { return slices.Contains(c.Agents, agent) }

// MaySee reports whether a job exists for them.
func (c *Caller) MaySee(j *job.Job) bool {
	return c.MayUse(j.Conversation.Agent) && (c.Admin || j.Conversation.Caller == c.ID)
}

// SeesAllOf reports whether every job that another may see, they may see too.
func (c *Caller) SeesAllOf(other *Caller) bool {
	lacksAgent := slices.ContainsFunc(other.Agents, func(agent string) bool { return !c.MayUse(agent) })
	return c.ID == other.ID && !lacksAgent && (c.Admin || !other.Admin)
}

const tokenPrefix = "token:"

// IDOf accepts an ID, or the name of a caller with a token.
func IDOf(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return tokenPrefix + name
}

// Owner returns the caller who may do everything.
func Owner(settings *config.Settings) *Caller {
	return &Caller{
		Name: "owner", ID: IDOf("owner"), Agents: settings.Agents(), Ceiling: job.Full, Slots: int(settings.MaxRunningOwner),
		Repos: job.RepoAccess{All: true}, Push: true, Admin: true,
	}
}

// Digest is the hash of a token. Callers are found by it, so the time that takes tells nothing of any token.
type Digest = [sha256.Size]byte

// fromEnvironment returns the callers whose tokens are settings.
func fromEnvironment(settings *config.Settings) map[Digest]*Caller {
	callers := map[Digest]*Caller{}
	if settings.Token != "" {
		callers[sha256.Sum256([]byte(settings.Token))] = Owner(settings)
	}
	ceiling := job.Edit
	if settings.Permission.Exceeds(ceiling) {
		ceiling = settings.Permission
	}
	for _, agent := range settings.Agents() {
		if token := settings.ForAgent(agent, "TOKEN"); token != "" {
			callers[sha256.Sum256([]byte(token))] = &Caller{
				Name: agent, ID: IDOf(agent), Agents: []string{agent}, Ceiling: ceiling, Slots: int(settings.MaxRunning), Repos: job.RepoAccess{All: true},
			}
		}
	}
	return callers
}
