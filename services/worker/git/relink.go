package git

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// restoreFetchTimeout bounds all that a restore fetches, since it does not need the remote.
const restoreFetchTimeout = 2 * time.Minute

// LinkHistory adds to a place's history what there is of a base's repository and its submodules, for a restore. It asks
// a remote only if the cache lacks the commit, and a remote that cannot give it is no error. It reports whether the history
// now has each of the commits with all its files.
func (r Remotes) LinkHistory(ctx context.Context, base job.Base, place Place) (hasCommit bool, err error) {
	head := Head{Address: base.Repo, Commit: base.Commit, Credentials: base.Credentials}
	if r, err = r.like(head); err != nil {
		return false, err
	}
	linker := historyLinker{remotes: r, submodules: base.Submodules, deadline: time.Now().Add(restoreFetchTimeout)}
	return linker.link(ctx, head, place, 1)
}

// historyLinker links the history of one base.
type historyLinker struct {
	remotes Remotes
	// submodules are the addresses of those that the base has.
	submodules []string
	deadline   time.Time
}

func (l historyLinker) link(ctx context.Context, head Head, place Place, depth int) (hasCommit bool, err error) {
	var modules []submodule
	err = l.remotes.withMirrorAt(ctx, head, func(m *mirror) (err error) {
		bounded, cancel := context.WithDeadline(ctx, l.deadline)
		defer cancel()
		missing := m.ensureFiles(bounded, head)
		if missing != nil {
			slog.InfoContext(ctx, "a restore goes without some of its history", "repo", head.Address, "error", missing)
		}
		hasCommit = missing == nil
		if hasCommit && len(l.submodules) > 0 && depth <= maxSubmoduleDepth {
			if modules, err = m.submodulesOf(ctx, head.Commit); err != nil {
				return err
			}
		}
		return m.lendTo(place.packs())
	})
	if err != nil {
		return false, err
	}
	for _, module := range modules {
		found := slices.IndexFunc(l.submodules, func(address string) bool { return repo.Same(address, module.address) })
		if found < 0 {
			continue // It was skipped when the base was made.
		}
		nested := Head{Address: l.submodules[found], Commit: module.commit, Credentials: head.Credentials}
		has, err := l.link(ctx, nested, place.below(module.path), depth+1)
		if err != nil {
			return false, err
		}
		hasCommit = hasCommit && has
	}
	return hasCommit, context.Cause(ctx)
}
