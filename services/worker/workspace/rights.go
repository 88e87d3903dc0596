package workspace

import (
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// MayUse fails unless the job's caller may have the repositories and submodules that are checked out here. It does no I/O.
func (w *Workspace) MayUse(j Job) error {
	return repo.CheckBases(w.firstCheckpoint(job.Checkpoint{}).Bases, j.settings().AllowedRepos, j.Remotes.Access)
}
