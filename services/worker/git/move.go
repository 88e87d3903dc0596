package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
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
	return replaceFile(mv.root, name, content)
}

func (mv *mover) moveFiles(ctx context.Context) error {
	m := mv.mirror
	old := mv.from.head.Commit
	listed, err := m.local.run(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, mv.to.Commit)
	if err != nil || listed == "" {
		return err
	}
	var edited []string
	hadFolder := map[string]bool{}
	for _, change := range parseRaw(listed) {
		if err := mv.checkChange(change.File, hadFolder); err != nil {
			return err
		}
		mv.changed = append(mv.changed, change.Path)
		if change.Before.Mode != 0 {
			edited = append(edited, change.Path)
		}
	}
	git, err := m.withWorkTree(mv.place.Work, mv.from)
	if err := errors.Join(err, mv.copyIndex()); err != nil {
		return err
	}
	git = git.set("filter.lfs.smudge", "exit 1").set("filter.lfs.required", "true") // An LFS file needs a fresh checkout.
	if err := mv.checkAttributes(ctx, git, slices.Collect(maps.Keys(hadFolder))); err != nil {
		return err
	}
	// A file that was only touched becomes up to date, and one that was edited now differs from both commits, which fails.
	if _, err := git.runWithInput(ctx, joinWithNUL(edited), "update-index", "-z", "--stdin"); err != nil {
		return err
	}
	if _, err := git.run(ctx, "read-tree", "-u", "-m", old, mv.to.Commit); err != nil {
		return err
	}
	for folder, existed := range hadFolder {
		if _, err := mv.root.Lstat(folder); existed != (err == nil) {
			mv.changed = append(mv.changed, folder)
		}
	}
	content, err := os.ReadFile(filepath.Join(m.dir, "index"))
	if err != nil {
		return err
	}
	return mv.write(indexFile, string(content))
}

// checkChange refuses a change that is not plain. It records the folders above the path, and whether each exists.
func (mv *mover) checkChange(change diff.File, hadFolder map[string]bool) error {
	name := path.Base(change.Path)
	isSubmodule := change.Before.Mode == diff.Submodule || change.After.Mode == diff.Submodule
	if isSubmodule || strings.EqualFold(name, gitmodulesFile) || strings.EqualFold(name, attributesFile) {
		return fmt.Errorf("%q has changed, which needs a fresh checkout", change.Path)
	}
	if !filepath.IsLocal(change.Path) {
		return fmt.Errorf("%q is not a path in a work tree", change.Path)
	}
	for folder := path.Dir(change.Path); ; folder = path.Dir(folder) {
		if _, isKnown := hadFolder[folder]; isKnown {
			break
		}
		info, err := mv.root.Lstat(folder)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || !info.IsDir()) {
			return fmt.Errorf("%q is not a folder", folder)
		}
		hadFolder[folder] = err == nil
	}
	// Git would replace a file that it ignores.
	if _, err := mv.root.Lstat(change.Path); change.Before.Mode == 0 && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q is in the way", change.Path)
	}
	return nil
}

// checkAttributes refuses attributes that the set-up has added, since they would change what is written. Those that git
// tracks it reads from the index.
func (mv *mover) checkAttributes(ctx context.Context, git runner, folders []string) error {
	var files []string
	for _, folder := range folders {
		file := path.Join(folder, attributesFile)
		info, err := mv.root.Lstat(file)
		if err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%q is not a regular file", file)
		}
		if err == nil {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil
	}
	_, err := git.run(ctx, append([]string{"ls-files", "--error-unmatch", "--"}, files...)...)
	return err
}

// maxGitFileBytes bounds a file that is read from a checkout's .git.
const maxGitFileBytes = 1 << 30

// copyIndex gives the mirror the checkout's index. Its time of change tells git which entries it can trust.
func (mv *mover) copyIndex() error {
	content, err := agent.ReadRegular(mv.root, indexFile, maxGitFileBytes)
	if err != nil {
		return err
	}
	info, err := mv.root.Stat(indexFile)
	if err != nil {
		return err
	}
	return writeIndex(filepath.Join(mv.mirror.dir, "index"), content, info.ModTime())
}
