// Package bases stores the repositories that conversations begin with, once for all of them.
//
// A base is stored from a checkout of this package's own, which no agent and no set-up command can reach.
package bases

import (
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

// Describe returns a checkout's base as it is before it has been stored.
func Describe(checkout git.Checkout) job.Base {
	base := job.Base{
		Key:         checkout.Key,
		Repo:        checkout.Head.Address,
		Credentials: checkout.Credentials,
		Commit:      checkout.Head.Commit,
	}
	for _, submodule := range checkout.Submodules {
		base.Submodules = append(base.Submodules, submodule.Address)
	}
	return base
}

// HeadOf returns the head that checks a base's commit out again. It names no branch, and needs no answer from the remote.
func HeadOf(base job.Base) git.Head {
	return git.Head{Address: base.Repo, Commit: base.Commit, Credentials: base.Credentials}
}
