package standalone

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// This file mends the absolute paths in a repository, since a restored workspace lies in another directory.

// maxPointerBytes bounds the .git file of a linked work tree, which holds one path.
const maxPointerBytes = 8 << 10

// relinkHistory gives each shared history that the repository's alternates name its present path.
func (b *borrower) relinkHistory(origins []*origin) error {
	var alternates strings.Builder
	for line := range strings.Lines(b.read(gitcmd.AlternatesFile)) {
		if o := originNamedBy(line, origins); o != nil {
			line = gitcmd.AlternatesLine(o.objects)
		}
		alternates.WriteString(line)
	}
	return b.write(gitcmd.AlternatesFile, alternates.String())
}

// relinkWorktrees has the repository and its linked work trees in the workspace at top name each other again.
func (b *borrower) relinkWorktrees(top string) error {
	links, _ := fs.Glob(b.root.FS(), "worktrees/*/gitdir") // The pattern is valid.
	if len(links) == 0 {
		return nil
	}
	workspace, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer workspace.Close()
	var errs []error
	for _, link := range links {
		adminDir := path.Dir(link)
		pointer, found := findPointer(workspace, strings.TrimSpace(b.read(link)), adminDir)
		if !found {
			continue
		}
		errs = append(errs,
			b.write(link, path.Join(filepath.ToSlash(top), pointer)+"\n"),
			gitcmd.ReplaceFile(workspace, pointer, "gitdir: "+path.Join(filepath.ToSlash(b.gitDir), adminDir)+"\n"))
	}
	return errors.Join(errs...)
}

// findPointer returns the path in the workspace of a linked work tree's .git file, which once had an absolute path.
// That is the longest end of the former path at which a file points to the work tree's folder in the repository.
func findPointer(workspace *os.Root, former, adminDir string) (pointer string, found bool) {
	if !filepath.IsAbs(former) {
		return "", false // A relative path is still right.
	}
	names := strings.Split(former, "/")
	for i := range names {
		name := path.Join(names[i:]...)
		content, _ := agent.ReadRegular(workspace, name, maxPointerBytes) // Most of these paths do not exist.
		if strings.HasSuffix(strings.TrimSpace(string(content)), "/"+adminDir) {
			return name, true
		}
	}
	return "", false
}
