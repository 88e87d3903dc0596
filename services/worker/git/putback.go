package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// PutBack writes files of a checkout again, as CheckOut did. Their paths are relative to the place, with slashes, and
// nothing may be there. It needs no remote, and changes nothing in .git.
func (r Remotes) PutBack(ctx context.Context, checkout Checkout, place Place, paths []string) error {
	for _, p := range slices.Backward(checkout.parts) { // A submodule takes its paths before its parent does.
		var own, others []string
		prefix := strings.TrimPrefix(p.path+"/", "/")
		for _, name := range paths {
			if relative, isOwn := strings.CutPrefix(name, prefix); isOwn {
				own = append(own, relative)
			} else {
				others = append(others, name)
			}
		}
		paths = others
		if len(own) == 0 {
			continue
		}
		if err := place.checkNoLinkTo(p.path); err != nil {
			return err
		}
		if err := r.withBare(p.head.isSHA256(), func(b bare) error { return b.putBack(ctx, p, place.below(p.path), own) }); err != nil {
			return err
		}
	}
	return nil
}

// putBack runs git in an empty work tree, so that the attributes can only come from the commit.
func (b bare) putBack(ctx context.Context, p part, place Place, paths []string) error {
	empty := filepath.Join(b.dir, "work")
	_, err := b.packs.LinkAll(place.packs())
	if err := errors.Join(err, os.Mkdir(empty, 0o700)); err != nil {
		return err
	}
	git, err := b.withWorkTree(empty, p)
	if err != nil {
		return err
	}
	if p.hasLFSFiles {
		storage := filepath.Join(b.dir, "lfs")
		objects := filepath.Join(place.Work, ".git", "lfs", "objects")
		if err := errors.Join(os.Mkdir(storage, 0o700), os.Symlink(objects, filepath.Join(storage, "objects"))); err != nil {
			return err
		}
		git = git.WithLFSFilter().WithPatterns()
	}
	if _, err := git.Run(ctx, "read-tree", p.head.Commit); err != nil {
		return err
	}
	prefix := "--prefix=" + filepath.ToSlash(place.Work) + "/"
	_, err = git.RunWithInput(ctx, gitcmd.JoinWithNUL(paths), "checkout-index", "-z", "--stdin", prefix)
	return err
}
