package git

import (
	"context"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// A scratch repository has the remote's branches under this prefix.
const remoteBranches = "refs/remotes/origin/heads/"

// scratch is a bare repository that can reach the remote. What is added to it stays out of the cache, from which
// other callers' checkouts are made.
type scratch struct {
	dir string
	// remote and lfs reach the repository. So does local, but only for a blob that a partial mirror lacks.
	local, remote, lfs gitcmd.Runner
}

// withScratch calls use with a scratch repository that has the mirror's objects, and its branches and tags as origin's.
func (m *mirror) withScratch(ctx context.Context, use func(scratch) error) error {
	return m.remotes.withScratch(ctx, m.address, m.isSHA256, func(s scratch, b bare) error {
		if _, err := b.packs.LinkAll(m.packs); err != nil {
			return err
		}
		if err := b.writeRefs(m.refs.Under("refs/remotes/origin/")); err != nil {
			return err
		}
		if filter := m.filter(); filter != allBlobs {
			s.remote = withFilter(s.remote, filter)
			s.lfs = withFilter(s.lfs, filter)
			s.local = s.remote
		}
		return use(s)
	})
}

// withoutMirror calls use with an empty scratch repository.
func (r Remotes) withoutMirror(ctx context.Context, address string, use func(scratch) error) error {
	return r.withScratch(ctx, address, false, func(s scratch, _ bare) error { return use(s) })
}

func (r Remotes) withScratch(ctx context.Context, address string, isSHA256 bool, use func(scratch, bare) error) error {
	return r.withConnection(ctx, address, func(c connection) error {
		return r.withBare(isSHA256, func(b bare) error {
			lfs := c.lfs.In(b.dir).WithPatterns().Set("lfs.transfer.maxRetries", "3")
			return use(scratch{dir: b.dir, local: b.local, remote: c.git.In(b.dir), lfs: lfs}, b)
		})
	})
}
