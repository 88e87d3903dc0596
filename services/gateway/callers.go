package gateway

import (
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Caller is who a call comes from, and what they may do.
type Caller struct {
	Name string
	// ID is the name qualified by where it comes from. Contexts and jobs belong to it.
	ID     string
	Agents []string
	// Ceiling is the most that a turn of theirs may be permitted.
	Ceiling job.Permission
	// Slots is how many of their jobs may run at once.
	Slots int
	Repos job.RepoAccess
	// Admin lets them see and stop the jobs of all callers.
	Admin bool
}

func (c *Caller) mayUse(agent string) bool { return slices.Contains(c.Agents, agent) }

func (c *Caller) maySee(j *job.Job) bool {
	return c.mayUse(j.Context.Agent) && (c.Admin || j.Context.Caller == c.ID)
}

// callers finds a caller by the hash of a token, so the time that takes tells nothing of any token.
type callers struct {
	byToken map[[sha256.Size]byte]*Caller
}

// ErrNoCallers means that the gateway would refuse every call.
var ErrNoCallers = errors.New("there is no caller: set SHIM_TOKEN, or a token for one agent such as SHIM_CLAUDE_TOKEN, to a long random text")

// Owner returns the caller who may do everything.
func Owner(settings *config.Settings) *Caller {
	return &Caller{Name: "owner", ID: "token:owner", Agents: settings.Agents(), Ceiling: job.Full, Admin: true, Repos: job.RepoAccess{All: true},
		Slots: int(settings.MaxRunningOwner)}
}

// CheckCallers says whether the settings name a caller.
func CheckCallers(settings *config.Settings) error {
	_, err := loadCallers(settings)
	return err
}

func loadCallers(settings *config.Settings) (*callers, error) {
	all := &callers{byToken: map[[sha256.Size]byte]*Caller{}}
	all.add(settings.Token, Owner(settings))
	ceiling := job.Edit
	if settings.Permission.Exceeds(ceiling) {
		ceiling = settings.Permission
	}
	for _, agent := range settings.Agents() {
		all.add(settings.ForAgent(agent, "TOKEN"), &Caller{
			Name: agent, ID: "token:" + agent, Agents: []string{agent}, Ceiling: ceiling, Repos: job.RepoAccess{All: true}, Slots: int(settings.MaxRunning),
		})
	}
	if len(all.byToken) == 0 {
		return nil, ErrNoCallers
	}
	return all, nil
}

func (c *callers) add(token string, caller *Caller) {
	if token != "" {
		c.byToken[sha256.Sum256([]byte(token))] = caller
	}
}

func (c *callers) find(token string) *Caller { return c.byToken[sha256.Sum256([]byte(token))] }
