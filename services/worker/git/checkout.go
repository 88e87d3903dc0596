package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/job"
)

// Head is what a remote said of a ref, and of all its branches and tags. Equal heads give equal checkouts.
type Head struct {
	// Address is the one that the repository answers at.
	Address string
	// Commit is empty for a repository that has none yet.
	Commit string
	// Branch is empty unless the ref names a branch. IsDefault says that it is the remote's default one.
	Branch    string
	IsDefault bool
	// Credentials says that the operator's credentials were used to ask.
	Credentials bool
	// Refs is a digest of all branches and tags.
	Refs string
}

// Place is where a repository is checked out.
type Place struct {
	// Work gets the files. History gets the objects, in the same layout, and agents must not be able to write there.
	Work, History string
}

// Submodule is a submodule that was checked out.
type Submodule struct {
	Address string
	// Path is relative to the top repository, with slashes.
	Path string
}

// Checkout describes a repository that was checked out with its submodules.
type Checkout struct {
	Head       Head
	Submodules []Submodule
	// Skipped says which submodules and LFS files are missing, and why.
	Skipped []string
	// Credentials says that the operator's credentials were used for some of it.
	Credentials bool
	// Key identifies the files, and who may see them.
	Key string
	// StartsFrom names the lineage of bases that this checkout's base may go on from. Lineage is the same for
	// the default branch, and otherwise empty, since no base goes on from that of a ref which a caller chose.
	StartsFrom, Lineage string

	place Place
}

// Resolve checks the caller's right to a repository, and asks it what a ref names now.
func (r Remotes) Resolve(ctx context.Context, source job.Source) (head Head, err error) {
	err = r.withMirror(ctx, source.Repo, func(m *mirror) error {
		head = Head{Address: m.address, Credentials: m.remote.grant.Credentials}
		if head.Commit, head.Branch, err = m.resolve(ctx, source.Ref); err != nil {
			return err
		}
		head.IsDefault = head.Branch != "" && head.Branch == m.defaultBranch
		listed, err := m.local.run(ctx, "for-each-ref", "refs/heads", "refs/tags")
		head.Refs = fmt.Sprintf("%x", sha256.Sum256([]byte(listed)))
		return err
	})
	if _, hasCode := errors.AsType[*job.Error](err); err != nil && !hasCode {
		return head, job.Errorf(job.WorkspaceError, "cannot clone %s: %v", source.Repo, err)
	}
	return head, err
}

// CheckOut fills an empty or missing folder with a head's files and submodules.
func (r Remotes) CheckOut(ctx context.Context, head Head, place Place) (Checkout, error) {
	if err := os.MkdirAll(place.Work, 0o700); err != nil {
		return Checkout{}, err
	}
	source := job.Source{Repo: head.Address, Ref: head.Branch}
	if head.Branch == "" {
		source.Ref = head.Commit
	}
	clone, err := r.Clone(ctx, source, place.Work)
	head.Commit = clone.Commit
	checkout := Checkout{Head: head, Skipped: clone.Skipped, Credentials: head.Credentials, place: place}
	checkout.Key = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, head.Address, head.Credentials, head.Commit, clone.Skipped)))
	checkout.StartsFrom = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, head.Address, head.Credentials)))
	if head.IsDefault {
		checkout.Lineage = checkout.StartsFrom
	}
	return checkout, err
}

// Move catches a checkout that no agent has used up with a head. After an error, the checkout is of no use.
func (r Remotes) Move(_ context.Context, from Checkout, to Head, _ Place) (_ Checkout, changed []string, err error) {
	if from.Head != to {
		return Checkout{}, nil, errors.New("the remote has changed")
	}
	return from, nil, nil
}

// WriteObjects adds the packs for a base's Objects to dir.
func (r Remotes) WriteObjects(ctx context.Context, checkout Checkout, _ *job.Base, dir string) error {
	packs := filepath.Join(dir, ".git", "objects", "pack")
	if err := os.MkdirAll(packs, 0o700); err != nil {
		return err
	}
	revisions := joinLines([]string{"--shallow " + checkout.Head.Commit, checkout.Head.Commit})
	_, err := newRunner(r.Settings).in(checkout.place.Work).runWithInput(ctx, revisions, "pack-objects", "-q", "--revs", packs+"/pack")
	return err
}

// LinkHistory gives a restore what history of a base there is, and reports whether that has the base's commit.
func (r Remotes) LinkHistory(context.Context, job.Base, Place) (hasCommit bool, err error) {
	return false, nil
}
