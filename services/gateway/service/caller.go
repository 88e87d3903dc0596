package service

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentshim/agentshim/pkg/job"
)

// Caller is who a call comes from, with their rights.
type Caller struct {
	Name string
	// ID is the name qualified by where it comes from, as in "token:ci". Conversations and jobs belong to it.
	ID     string
	Agents []string
	// Ceiling is the highest permission that the caller's turns may have.
	Ceiling job.Permission
	// Slots is how many of the caller's jobs may run at once.
	Slots int
	// SharedAgents are those of Agents that other callers may use too. The caller leaves some of their workers' slots to those.
	SharedAgents []string
	// DailyTokens is zero for no limit.
	DailyTokens int64
	Budget      job.Budget
	Repos       job.RepoAccess
	Push        bool
	// PushTo are patterns of branches that are not put under the prefix.
	PushTo []string
	// Group is the entry of the callers file that gives a person these rights. It is empty for a caller with a token.
	Group string
	// Admin lets the caller see and stop the jobs of all callers.
	Admin bool
	// Guest says that the caller is not the operator, so their turns need SHIM_ISOLATION=context.
	Guest bool
}

// MayUse reports whether the caller may use an agent.
func (c *Caller) MayUse(agent string) bool { return slices.Contains(c.Agents, agent) }

// MayPushTo reports whether the caller may push to a branch under that very name.
func (c *Caller) MayPushTo(branch string) bool {
	return slices.ContainsFunc(c.PushTo, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, branch) })
}

// MaySee reports whether the caller may know of a job.
func (c *Caller) MaySee(j *job.Job) bool {
	return c.MayUse(j.Conversation.Agent) && (c.Admin || j.Conversation.Caller == c.ID)
}

// SeesAllOf reports whether c may see every job that other may see.
func (c *Caller) SeesAllOf(other *Caller) bool {
	lacksAgent := slices.ContainsFunc(other.Agents, func(agent string) bool { return !c.MayUse(agent) })
	return c.ID == other.ID && !lacksAgent && (c.Admin || !other.Admin)
}

// CallerID returns the ID of the caller who has a token under that name. An ID is returned as it is.
func CallerID(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return "token:" + name
}
