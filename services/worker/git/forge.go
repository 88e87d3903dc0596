package git

import (
	"context"

	"github.com/agentshim/agentshim/pkg/forge"
)

// Forge returns a client for a repository's pull requests, if the caller may push to it.
func (r Remotes) Forge(address string) (forge.Client, error) {
	if err := r.MayPush(address); err != nil {
		return nil, err
	}
	return forge.Open(r.Settings, address, r.transport(false))
}

// Conflict is what keeps a branch from being merged.
type Conflict struct {
	// Head is the branch's commit.
	Head string
	// Paths is empty if there is no conflict.
	Paths []string
}

// Conflict tries to merge one of a repository's branches into another. A forge may not have looked yet, and names no files.
func (r Remotes) Conflict(ctx context.Context, address, branch, into string) (found Conflict, err error) {
	err = r.withMirror(ctx, address, func(m *mirror) error {
		return m.withScratch(ctx, func(s scratch) error {
			h := history{git: s.local, dir: s.dir}
			target, err := h.tip(ctx, into)
			if err != nil || target == "" {
				return err
			}
			if found.Head, err = h.tip(ctx, branch); err != nil || found.Head == "" {
				return err
			}
			_, found.Paths, err = h.merge(ctx, target, found.Head)
			return err
		})
	})
	return found, err
}
