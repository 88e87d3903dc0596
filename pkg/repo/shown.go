package repo

import (
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// OfJob returns the addresses of a job's repositories. Each is built anew from its host and its path, so that no user
// and no password can show.
func OfJob(j *job.Job) []string {
	addresses := slices.Clone(j.ConversationRepos)
	for _, source := range j.Request.Repos() {
		addresses = append(addresses, source.Repo)
	}
	var shown []string
	for _, address := range addresses {
		if _, err := Parse(address); err == nil {
			shown = append(shown, Canonical(address))
		}
	}
	return shown
}
