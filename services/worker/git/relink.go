package git

import (
	"cmp"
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
	return historyLinker{remotes: r}.linkBase(ctx, base, place)
}

// RefreshHistory is LinkHistory for a history that lacks some of a conversation's branches or tags. The cache may be older
// than the conversation, so it asks the remote even if the cache has the commit.
func (r Remotes) RefreshHistory(ctx context.Context, base job.Base, place Place) error {
	_, err := historyLinker{remotes: r, alwaysAsks: true}.linkBase(ctx, base, place)
	return err
}

// historyLinker links the history of one base.
type historyLinker struct {
	remotes    Remotes
	alwaysAsks bool
	// submodules are the addresses of those that the base has.
	submodules []string
	deadline   time.Time
}

func (l historyLinker) linkBase(ctx context.Context, base job.Base, place Place) (hasCommit bool, err error) {
	head := Head{Address: base.Repo, Commit: base.Commit, Credentials: base.Credentials}
	if l.remotes, err = l.remotes.forHead(head); err != nil {
		return false, err
	}
	l.submodules = base.Submodules
	l.deadline = time.Now().Add(restoreFetchTimeout)
	return l.link(ctx, head, place, 1)
}

// fetch reports whether the mirror has the commit afterwards, with all its files.
func (l historyLinker) fetch(ctx context.Context, m *mirror, head Head) bool {
	ctx, cancel := context.WithDeadline(ctx, l.deadline)
	defer cancel()
	var askErr error
	if l.alwaysAsks {
		askErr = m.askAndUpdate(ctx)
	}
	fetchErr := askErr
	if askErr == nil || m.hasCommit(ctx, head.Commit) { // A remote that has just failed is not asked for the commit.
		fetchErr = m.ensureFiles(ctx, head)
	}
	if err := cmp.Or(askErr, fetchErr); err != nil {
		slog.InfoContext(ctx, "a restore goes without some of its history", "repo", head.Address, "error", err)
	}
	return fetchErr == nil
}

func (l historyLinker) link(ctx context.Context, head Head, place Place, depth int) (hasCommit bool, err error) {
	var modules []submodule
	err = l.remotes.withMirrorAt(ctx, head, func(m *mirror) (err error) {
		hasCommit = l.fetch(ctx, m, head)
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
