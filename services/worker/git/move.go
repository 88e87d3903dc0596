package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const attributesFile = ".gitattributes"

// Move catches a checkout that no agent has used up with a head. It gives the files that CheckOut would, and keeps what a
// set-up command has added. It returns each path that it wrote or deleted, in .git too.
//
// The set-up command was the repository's code, so no config or hook in the folder is obeyed, and no link is followed out of it.
// Move fails on whatever is not plain: a change to submodules, attributes or LFS files, or to a path that the set-up has
// touched. The checkout is then of no use.
func (r Remotes) Move(ctx context.Context, from Checkout, to Head, place Place) (moved Checkout, changed []string, err error) {
	if err := r.MayUse(from); err != nil {
		return Checkout{}, nil, err
	}
	if from.Head == to {
		return from, nil, nil
	}
	isSame := repo.Same(from.Head.Address, to.Address) && from.Credentials == to.Credentials && from.Head.isSHA256() == to.isSHA256()
	if !isSame || from.Head.Commit == "" || to.Commit == "" {
		return Checkout{}, nil, errors.New("the two heads are not commits of one repository")
	}
	root, err := os.OpenRoot(place.Work)
	if err != nil {
		return Checkout{}, nil, err
	}
	defer root.Close()
	parts := slices.Clone(from.parts)
	err = r.withFilesOf(ctx, to, func(m *mirror, to Head) error {
		mv := mover{mirror: m, root: root, place: place, from: parts[0], to: to}
		if err := mv.move(ctx); err != nil {
			return err
		}
		parts[0].head = to
		parts[0].originConfig = originConfig(to, m.filter())
		changed = mv.changed
		return nil
	})
	if err != nil {
		return Checkout{}, nil, err
	}
	slices.Sort(changed)
	return newCheckout(parts, from.Skipped, place), changed, nil
}

// mover makes one move.
type mover struct {
	mirror  *mirror
	root    *os.Root
	place   Place
	from    part
	to      Head
	changed []string
}

func (mv *mover) move(ctx context.Context) error {
	m := mv.mirror
	if err := mv.checkGitDir(); err != nil {
		return err
	}
	needed, err := m.packs.Names()
	if err != nil {
		return err
	}
	history := mv.place.packs()
	if err := m.lendTo(history); err != nil {
		return err
	}
	if mv.from.head.Commit != mv.to.Commit {
		if _, err := m.packs.LinkAll(history); err != nil { // The cache may no longer have the old commit.
			return err
		}
		if err := mv.moveFiles(ctx); err != nil {
			return err
		}
	}
	// A checkout that is moved for days would otherwise keep each pack that the cache ever had.
	if err := history.KeepOnly(needed); err != nil {
		return err
	}
	return errors.Join(m.lendNewPacksTo(history), mv.moveRefs(), mv.moveConfig())
}

// checkGitDir refuses a checkout whose refs the set-up has changed, since the move would undo that.
func (mv *mover) checkGitDir() error {
	if info, err := mv.root.Lstat(".git"); err != nil || !info.IsDir() {
		return errors.New(".git is no longer a folder")
	}
	for name, want := range refFiles(mv.from.head) {
		if content, _ := agent.ReadRegular(mv.root, name, maxGitFileBytes); string(content) != want {
			return fmt.Errorf("%s has changed since the checkout", name)
		}
	}
	return nil
}

func (mv *mover) moveRefs() error {
	before := refFiles(mv.from.head)
	after := refFiles(mv.to)
	for name := range before {
		if _, stays := after[name]; !stays {
			mv.changed = append(mv.changed, name)
			if err := mv.root.Remove(name); err != nil {
				return err
			}
		}
	}
	for name, content := range after {
		if before[name] != content {
			if err := mv.write(name, content); err != nil {
				return err
			}
		}
	}
	return nil
}

func (mv *mover) moveConfig() error {
	next := originConfig(mv.to, mv.mirror.filter())
	if next == mv.from.originConfig {
		return nil
	}
	content, _ := agent.ReadRegular(mv.root, configFile, maxGitFileBytes) // Without it, nothing is found.
	before, after, found := strings.Cut(string(content), mv.from.originConfig)
	if !found {
		return fmt.Errorf("%s has changed since the checkout", configFile)
	}
	return mv.write(configFile, before+next+after)
}

func (mv *mover) write(name, content string) error {
	mv.changed = append(mv.changed, name)
	return gitcmd.ReplaceFile(mv.root, name, content)
}
