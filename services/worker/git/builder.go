package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/services/worker/git/index"
)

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
		if err := writeFiles(ctx, m.local.In(place.Work), head.Commit); err != nil {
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
func writeFiles(ctx context.Context, git gitcmd.Runner, commit string) error {
	return withRoom(ctx, git.Dir(), func(ctx context.Context) error {
		_, err := git.Set("checkout.workers", "0").Run(ctx, "read-tree", "-u", "--reset", commit)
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
		registered := gitcmd.ConfigSection("submodule", module.name, "url", module.address)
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
