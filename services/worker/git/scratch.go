package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// A scratch repository has the remote's branches under this prefix.
const remoteBranches = "refs/remotes/origin/heads/"

// scratch is a bare repository that has the mirror's objects, and its branches as origin's. What is
// added to it stays out of the cache, from which other callers' clones are made.
type scratch struct {
	dir string
	// local has no credentials, and remote and lfs reach the repository.
	local, remote, lfs runner
}

// withScratch leaves HEAD without a commit, so that git-lfs finds no .lfsconfig to obey.
func (m *mirror) withScratch(ctx context.Context, use func(scratch) error) error {
	dir := m.dir + ".scratch" // the mirror's lock covers it, and the next user clears what a crash leaves
	if err := errors.Join(os.RemoveAll(dir), m.initBare(ctx, dir)); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	alternates := filepath.ToSlash(filepath.Join(m.dir, "objects")) + "\n" // git-lfs reads neither a quoted nor a relative path
	if err := os.WriteFile(filepath.Join(dir, "objects", "info", "alternates"), []byte(alternates), 0o600); err != nil {
		return err
	}
	s := scratch{
		dir:    dir,
		local:  m.local.in(dir),
		remote: m.remote.git.in(dir).set("remote.origin.url", m.address),
		lfs:    m.remote.lfs.in(dir).withPatterns().set("remote.origin.url", m.address).set("lfs.transfer.maxRetries", "3"),
	}
	const asOrigins = "--format=%(objectname) refs/remotes/origin/%(refname:lstrip=1)"
	refs, err := m.local.run(ctx, "for-each-ref", asOrigins, "refs/heads", "refs/tags")
	if err != nil {
		return err
	}
	// One file, where a command would write one for each branch.
	if err := os.WriteFile(filepath.Join(dir, "packed-refs"), []byte(strings.TrimLeft(refs+"\n", "\n")), 0o600); err != nil {
		return err
	}
	return use(s)
}
