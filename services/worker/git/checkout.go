package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/git/index"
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
		if _, err := r.like(p.head); err != nil {
			return err
		}
	}
	return nil
}

// CheckOut fills an empty or missing folder with a head's files and submodules. If the remote no longer has what the
// head lists, the result has a newer one.
func (r Remotes) CheckOut(ctx context.Context, head Head, place Place) (Checkout, error) {
	r, err := r.like(head)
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

// builder makes one checkout.
type builder struct {
	remotes Remotes
	place   Place
	// isStored says that the checkout is that of a stored base, for which no remote is asked without need.
	isStored bool

	parts      []part
	skipped    []string
	submodules int
	lfsBytes   int64
}

// add checks out one repository, and returns the submodules that it declares.
func (b *builder) add(ctx context.Context, p part) (modules []submodule, err error) {
	place := b.place.below(p.path)
	err = b.remotes.withFilesOf(ctx, p.head, func(m *mirror, head Head) error {
		p.head = head
		if err := errors.Join(os.MkdirAll(place.Work, 0o755), m.lendTo(place.packs())); err != nil {
			return err
		}
		if err := b.initGitDir(ctx, m, &p, place); err != nil {
			return err
		}
		if head.Commit == "" {
			return b.configureLFS(place.Work)
		}
		if err := writeFiles(ctx, m.local.in(place.Work), head.Commit); err != nil {
			return err
		}
		if err := b.addLFSFiles(ctx, m, &p, place.Work); err != nil {
			return err
		}
		if modules, err = m.submodulesOf(ctx, head.Commit); err != nil {
			return err
		}
		return index.Backdate(place.Work, m.isSHA256)
	})
	if err == nil {
		b.parts = append(b.parts, p)
	}
	return modules, err
}

// writeFiles uses a process for each core.
func writeFiles(ctx context.Context, git runner, commit string) error {
	return withRoom(ctx, git.dir, func(ctx context.Context) error {
		_, err := git.set("checkout.workers", "0").run(ctx, "read-tree", "-u", "--reset", commit)
		return err
	})
}

// addSubmodules does not leave this to git, since each address has to pass the same rules as the first.
func (b *builder) addSubmodules(ctx context.Context, parent part, modules []submodule, depth int) error {
	for _, module := range modules {
		b.submodules++
		if b.submodules > maxSubmodules || depth > maxSubmoduleDepth {
			return fmt.Errorf("it has more than %d submodules, or they nest more than %d deep", maxSubmodules, maxSubmoduleDepth)
		}
		p := part{path: path.Join(parent.path, module.path), parent: parent.path}
		if err := b.place.checkNoLinkTo(p.path); err != nil {
			return err
		}
		nested, err := b.addSubmodule(ctx, p, module)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			b.skipped = append(b.skipped, fmt.Sprintf("The submodule %s is missing: %v.", p.path, err))
			place := b.place.below(p.path)
			// Half of a submodule would give two checkouts with the same key different files.
			if err := errors.Join(os.RemoveAll(place.Work), os.RemoveAll(place.History), os.Mkdir(place.Work, 0o755)); err != nil {
				return err
			}
			continue
		}
		registered := configSection("submodule", module.name, "url", module.address)
		if err := appendToFile(filepath.Join(b.place.Work, parent.path, configFile), registered); err != nil {
			return err
		}
		if err := b.addSubmodules(ctx, b.parts[len(b.parts)-1], nested, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addSubmodule(ctx context.Context, p part, module submodule) (nested []submodule, err error) {
	p.head = Head{Address: module.address, Commit: module.commit, Credentials: !b.remotes.anonymous}
	if !b.isStored {
		if p.head, err = b.remotes.resolve(ctx, sourceAt(module.address, module.commit)); err != nil {
			return nil, err
		}
	}
	return b.add(ctx, p)
}
