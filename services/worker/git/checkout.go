package git

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/agentshim/agentshim/pkg/config"
)

const (
	maxSubmodules     = 200
	maxSubmoduleDepth = 8
)

// Place is where a repository is checked out. Both paths are absolute.
type Place struct {
	// Work gets the files. History gets the objects, in the same layout, and agents must not be able to write there.
	Work, History string
}

// below returns the place of a submodule.
func (p Place) below(path string) Place {
	return Place{Work: filepath.Join(p.Work, path), History: filepath.Join(p.History, path)}
}

// checkNoLinkTo refuses a submodule's path if writing there could lead out of the work tree.
func (p Place) checkNoLinkTo(path string) error {
	if config.RealPath(p.below(path).Work) != filepath.Join(config.RealPath(p.Work), path) {
		return fmt.Errorf("its submodule %q lies behind a link", path)
	}
	return nil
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
	// Credentials says that the operator's credentials were used to fetch it.
	Credentials bool
	// Key identifies the files, and who may see them.
	Key string
	// StartsFrom names the lineage of bases that this checkout's base may go on from. Lineage is the same for
	// the default branch, and otherwise empty, since no base goes on from that of a ref which a caller chose.
	StartsFrom, Lineage string

	place Place
	// parts has the top repository first, and each submodule after its parent.
	parts []part
}

// part is one repository of a checkout.
type part struct {
	head Head
	// path is relative to the top repository, and parent is that of the repository which it is a submodule of.
	path, parent string
	hasLFSFiles  bool
	// coreConfig is what git found out about the file system, and originConfig what was written of the head.
	coreConfig, originConfig string
}

// keyVersion changes whenever the same commit would be checked out as other bytes than before.
const keyVersion = "1"

func newCheckout(parts []part, skipped []string, place Place) Checkout {
	top := parts[0].head
	checkout := Checkout{Head: top, Skipped: skipped, Credentials: top.Credentials, place: place, parts: parts}
	var layout, content []any
	for _, p := range parts {
		layout = append(layout, p.path, withoutSuffix(p.head.Address), p.head.Credentials)
		content = append(content, p.head.Address, p.head.Commit, p.hasLFSFiles)
		if p.path != "" {
			checkout.Submodules = append(checkout.Submodules, Submodule{Address: p.head.Address, Path: p.path})
		}
	}
	// The system decides line ends and links.
	checkout.StartsFrom = digest(keyVersion, runtime.GOOS, layout)
	checkout.Key = digest(checkout.StartsFrom, content)
	if top.IsDefault {
		checkout.Lineage = checkout.StartsFrom
	}
	return checkout
}

// MayUse says why the caller has no right to a checkout or to one of its submodules, if so. It asks no remote.
func (r Remotes) MayUse(checkout Checkout) error {
	for _, p := range checkout.parts {
		if _, err := r.forHead(p.head); err != nil {
			return err
		}
	}
	return nil
}

// CheckOut fills an empty or missing folder with a head's files and submodules. If the remote no longer has what the
// head lists, the result has a newer one.
func (r Remotes) CheckOut(ctx context.Context, head Head, place Place) (Checkout, error) {
	r, err := r.forHead(head)
	if err != nil {
		return Checkout{}, err
	}
	b := builder{remotes: r, place: place, isStored: head.Refs == ""}
	modules, err := b.add(ctx, part{head: head})
	if err == nil {
		err = b.addSubmodules(ctx, b.parts[0], modules, 1)
	}
	if err != nil {
		return Checkout{}, cannotClone(head.Address, err)
	}
	return newCheckout(b.parts, b.skipped, place), nil
}
