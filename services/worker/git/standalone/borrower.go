package standalone

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// maxRefsFileBytes bounds a file of refs. It holds a million tags.
const maxRefsFileBytes = 128 << 20

// borrower is a repository in a workspace that reads objects from shared history. The agent may have changed it in any way.
type borrower struct {
	// dir is its folder, relative to the workspace's top.
	dir string
	// gitDir is its git folder, and root leads nowhere outside that.
	gitDir string
	root   *os.Root
	// isBare says that the git folder lies in no .git, so that its files count as any others in the workspace.
	isBare bool
	// git has the repository's own config, so it is only for reading commits and trees.
	git gitcmd.Runner
	// origin is the shared history that its alternates name, or nil if they no longer name any.
	origin *origin
	// scratch is a folder of the worker's that git may write to.
	scratch string
}

// openBorrower returns nil if there is no repository at dir, which is a work tree or a git folder.
func openBorrower(view *shadow.Shadow, dir string, origins []*origin) (*borrower, error) {
	gitDir := view.GitDirAt(dir)
	workspace, err := os.OpenRoot(view.Top())
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	relative, _ := filepath.Rel(view.Top(), gitDir) // Both are absolute, and the root refuses a path outside it.
	if _, err := workspace.Stat(filepath.Join(relative, "objects", "info")); err != nil {
		return nil, nil
	}
	root, err := workspace.OpenRoot(relative)
	if err != nil {
		return nil, err
	}
	git := view.RepositoryAt(filepath.Join(view.Top(), dir)).WithEnv(map[string]string{"GIT_DIR": gitDir})
	b := &borrower{dir: dir, gitDir: gitDir, root: root, git: git, scratch: view.StateDir()}
	for line := range strings.Lines(b.read(gitcmd.AlternatesFile)) {
		b.origin = cmp.Or(b.origin, originNamedBy(line, origins))
	}
	b.isBare = !slices.Contains(strings.Split(filepath.ToSlash(relative), "/"), ".git")
	return b, nil
}

func (b *borrower) close() { _ = b.root.Close() }

// read returns a file of the git folder, or "" if that is missing or is no regular file.
func (b *borrower) read(name string) string {
	content, _ := agent.ReadRegular(b.root, name, maxRefsFileBytes)
	return string(content)
}

// write makes a file of the git folder anew, since a pipe or a link may be in its place. It leaves one that is right already.
func (b *borrower) write(name, content string) error {
	if info, err := b.root.Lstat(name); err == nil && info.Mode().IsRegular() && b.read(name) == content {
		return nil
	}
	return errors.Join(b.root.MkdirAll(path.Dir(name), 0o755), b.root.RemoveAll(name), b.root.WriteFile(name, []byte(content), 0o644))
}

// writeShallow lists the commits at which history ends. Even an empty list would make the repository count as shallow.
func (b *borrower) writeShallow(name string, commits []string) error {
	if len(commits) == 0 {
		return b.root.RemoveAll(name)
	}
	return b.write(name, gitcmd.JoinLines(commits))
}

// originNamedBy returns the history that a line of an alternates file names, in this conversation's directory or in an
// earlier one. The longest match counts, since a folder in the workspace may itself be named history.
func originNamedBy(line string, origins []*origin) (named *origin) {
	line = strings.TrimRight(line, "\r\n")
	if unquoted, err := strconv.Unquote(line); err == nil {
		line = unquoted
	}
	for _, o := range origins {
		if strings.HasSuffix(filepath.ToSlash(line), o.suffix) && (named == nil || len(o.suffix) > len(named.suffix)) {
			named = o
		}
	}
	return named
}

// describe gives another text whenever the repository's refs, index or standalone folder may have changed.
func (b *borrower) describe() string {
	names := append(pseudoRefs(), "index", gitcmd.AlternatesFile, packedRefsFile, shallowFile, packsDir, stashLog, standaloneDir)
	// git replaces a ref by renaming a file, which changes the time of its folder.
	for _, top := range []string{"refs", "worktrees"} {
		_ = fs.WalkDir(b.root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				names = append(names, name)
			}
			return nil
		})
	}
	for i, name := range names {
		names[i] = filepath.Join(b.gitDir, name)
	}
	return gitcmd.DescribeFiles(names)
}

// objectSizes returns how many bytes each of the objects takes on disk. Those that git lacks are left out.
func objectSizes(ctx context.Context, git gitcmd.Runner, ids []string) (map[string]int64, error) {
	sizes := map[string]int64{}
	if len(ids) == 0 {
		return sizes, nil
	}
	listed, err := git.RunWithInput(ctx, gitcmd.JoinLines(ids), "cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize:disk)")
	for line := range strings.Lines(listed) {
		id, size, _ := strings.Cut(strings.TrimSpace(line), " ")
		if bytes, err := strconv.ParseInt(size, 10, 64); err == nil { // It is "missing" otherwise.
			sizes[id] = bytes
		}
	}
	return sizes, err
}

// revList returns what git lists for those revisions. It fetches nothing, even in a partial clone.
func (b *borrower) revList(ctx context.Context, revisions []string, options ...string) ([]string, error) {
	command := append([]string{"rev-list", "--missing=allow-any"}, options...)
	listed, err := b.git.RunWithInput(ctx, gitcmd.JoinLines(revisions), append(command, "--stdin")...)
	return strings.Fields(listed), err
}
