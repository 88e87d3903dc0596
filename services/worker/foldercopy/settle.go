package foldercopy

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// Settle readies a restored copy, whose former path was earlier, and relocates what the agent has installed there.
// It returns the repositories that came with the copy, and creates a history folder for each, which may stay empty.
func Settle(ctx context.Context, target Target, earlier string) (repositories []string, err error) {
	root, err := os.OpenRoot(target.Work)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	m := move{from: earlier, to: target.Work}
	hasMoved := earlier != "" && earlier != target.Work
	var scripts []string
	err = disk.Walk(root, "", func(dir *os.Root, name string, info fs.FileInfo) error {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case info.Name() == gitName:
			if len(repositories) < maxRepositories && (repository{dir: path.Dir(name)}).borrows(root, target.History) {
				repositories = append(repositories, path.Dir(name))
			}
			return fs.SkipDir
		case hasMoved && info.Mode().Type() == fs.ModeSymlink:
			return m.relink(dir, name)
		case hasMoved && info.Mode().IsRegular() && mayNameItsFolder(name):
			scripts = append(scripts, name)
		}
		return nil
	})
	for _, dir := range repositories {
		err = errors.Join(err, os.MkdirAll(filepath.Join(target.History, dir, gitName, "objects", "pack"), 0o700))
	}
	if err != nil {
		return nil, err
	}
	return repositories, m.rewriteAll(root, scripts)
}

// relink points a link that led into the old place at the new one. dir is the link's folder.
func (m move) relink(dir *os.Root, link string) error {
	name := path.Base(link)
	target, err := dir.Readlink(name)
	if err != nil || !filepath.IsAbs(target) || !config.Contains(m.from, target) {
		return err
	}
	return errors.Join(dir.Remove(name), dir.Symlink(m.linkTarget(link, target), name))
}

// borrows reports whether a repository in a copy names its own place in a history, which may be that of another directory.
func (r repository) borrows(work *os.Root, history string) bool {
	alternates, _ := agent.ReadRegular(work, path.Join(r.dir, gitName, gitcmd.AlternatesFile), maxPointerBytes) // The agent's own has none.
	suffix := "/" + path.Join(filepath.Base(history), r.history())
	return slices.ContainsFunc(parseAlternates(string(alternates)), func(lender string) bool { return strings.HasSuffix(lender, suffix) })
}
