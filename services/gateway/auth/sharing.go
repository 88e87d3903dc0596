package auth

import (
	"slices"

	"github.com/agentshim/agentshim/services/gateway/service"
)

// markSharedAgents fills in each caller's SharedAgents, once all callers have been added.
// The owner counts as nobody else, so that one person with a token of their own keeps all of the workers' slots.
func (s *callerSet) markSharedAgents() {
	users := map[string]map[string]bool{} // the IDs of each agent's callers
	hasGroup := map[string]bool{}
	var callers []*service.Caller
	for _, caller := range s.byToken {
		callers = append(callers, caller)
		if caller.Name == ownerName {
			continue
		}
		for _, agent := range caller.Agents {
			if users[agent] == nil {
				users[agent] = map[string]bool{}
			}
			users[agent][caller.ID] = true
		}
	}
	for i := range s.groups {
		callers = append(callers, &s.groups[i].rights)
		for _, agent := range s.groups[i].rights.Agents {
			hasGroup[agent] = true
		}
	}
	for _, caller := range callers {
		caller.SharedAgents = slices.DeleteFunc(slices.Clone(caller.Agents), func(agent string) bool {
			others := len(users[agent])
			if users[agent][caller.ID] {
				others--
			}
			return others == 0 && !hasGroup[agent]
		})
	}
}
