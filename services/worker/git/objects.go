package git

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git/packs"
)

// WriteObjects adds the packs for a base's Objects to dir: for each repository, its commit and that commit's files.
// It leaves out what since has, if that is not nil. It reads the checkout's history, and needs no remote.
func (r Remotes) WriteObjects(ctx context.Context, checkout Checkout, since *job.Base, dir string) error {
	stored := map[string]string{} // the commit that since has at each path
	if since != nil && checkout.hasRepositoriesOf(*since) {
		stored[""] = since.Commit
	}
	for _, p := range checkout.parts {
		if p.head.Commit == "" {
			continue
		}
		err := r.withMirrorAt(ctx, p.head.stored(), func(m *mirror) error {
			if _, err := m.packs.LinkAll(checkout.place.below(p.path).packs()); err != nil {
				return err
			}
			m.findSubmoduleCommits(ctx, checkout, p, stored)
			return m.writeCommit(ctx, p.head.Commit, stored[p.path], packs.In(filepath.Join(dir, p.path, ".git")))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stored returns the head as that of a stored base, for which the cache is taken as it is.
func (h Head) stored() Head {
	return Head{Address: h.Address, Commit: h.Commit, Credentials: h.Credentials}
}

func (c Checkout) hasRepositoriesOf(base job.Base) bool {
	isSame := func(module Submodule, address string) bool { return repo.Same(module.Address, address) }
	return repo.Same(base.Repo, c.Head.Address) && slices.EqualFunc(c.Submodules, base.Submodules, isSame)
}

// findSubmoduleCommits adds to commits, which has a commit of the parent, those that it gives the parent's submodules.
func (m *mirror) findSubmoduleCommits(ctx context.Context, checkout Checkout, parent part, commits map[string]string) {
	for _, p := range checkout.parts[1:] {
		if p.parent != parent.path || commits[parent.path] == "" {
			continue
		}
		relative := strings.TrimPrefix(p.path, parent.path+"/")
		// Without an answer, the submodule is written whole.
		commits[p.path], _ = m.local.Run(ctx, "rev-parse", "--verify", "--quiet", commits[parent.path]+":"+relative)
	}
}

// writeCommit subtracts the tree of since and not its history, which the stored packs lack. So since need not be an ancestor.
func (m *mirror) writeCommit(ctx context.Context, commit, since string, into packs.Dir) error {
	if commit == since {
		return nil
	}
	revisions := []string{"--shallow " + commit, commit}
	if m.hasCommit(ctx, since) {
		revisions = append(revisions, "^"+since+"^{tree}")
	}
	packed, err := m.newPack(ctx, gitcmd.LinesOf(revisions...), "--revs", "--window=0")
	if err != nil {
		return fmt.Errorf("pack the commit %s: %w", commit, err)
	}
	_, err = into.LinkAll(packed)
	return err
}
