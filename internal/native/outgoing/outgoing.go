// Package outgoing makes the archive of an import from a folder of the user's. It writes nothing in that folder.
//
// The archive has the files that git would track, as they are on disk. Each repository is made anew, with its branch, its staged
// changes and its latest commits. So nothing of the user's .git leaves the machine but objects and a few harmless settings.
package outgoing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/internal/native/gitrepo"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// maxNesting bounds the repositories that lie one inside the other.
const maxNesting = 20

// Paths in this package are relative to the folder's top, and use slashes. The top's path is ".".

// Files has, for each path of an archive, the path on this disk of the file, link or folder that goes there.
// The folders above a path need no entry.
type Files map[string]string

// Folder says what to take from a folder.
type Folder struct {
	// Top is the folder's real path.
	Top string
	// UsersGit reads the user's config, and PlainGit reads none.
	UsersGit, PlainGit gitcmd.Runner
	// Scratch is an empty folder, which has to last until the archive is written.
	Scratch string

	// Start is set if Top is a repository.
	Start *api.Start
	// SideBySide are repositories in folders below Top that are taken even if git ignores them, from these starts.
	SideBySide []api.Start
	// History is how many commits from before a repository's start are taken.
	History int
	// AllBranches takes the other local branches too.
	AllBranches bool
	// Include names files and folders to take although git ignores them.
	Include []string
	// LeaveOut has the names that count as ignored outside any repository.
	LeaveOut []string
	// Replace has files to take in place of the folder's own. An empty source leaves the path out.
	Replace Files
	// Visible names files to take as they are on disk, even if git has been told not to look at them.
	Visible []string
}

// Collection is what was taken from a folder.
type Collection struct {
	Files Files
	// Ignored are the paths that were left out. A folder that is left out whole stands for its files, and ends with a slash.
	Ignored []string
}

// collector gathers one Collection.
type collector struct {
	Folder
	found Collection
	// realFolders remembers which paths are folders with no link in them.
	realFolders map[string]bool
}

// Collect lists the folder's files, and makes its fresh repositories in Scratch.
func (f Folder) Collect(ctx context.Context) (Collection, error) {
	c := &collector{Folder: f, found: Collection{Files: Files{}}, realFolders: map[string]bool{".": true}}
	var err error
	if f.Start != nil {
		err = c.addRepository(ctx, ".", *f.Start, maxNesting)
	} else {
		err = c.addPlainFolder(ctx)
	}
	for _, start := range f.SideBySide {
		if err == nil && c.found.Files[start.Path] == "" {
			err = c.addNested(ctx, start.Path, maxNesting)
		}
	}
	if err != nil {
		return Collection{}, err
	}
	maps.Copy(c.found.Files, f.Replace)
	maps.DeleteFunc(c.found.Files, func(_, source string) bool { return source == "" })
	c.found.Ignored = slices.DeleteFunc(c.found.Ignored, func(name string) bool {
		isTaken := c.found.Files[path.Clean(name)] != ""
		return isTaken || slices.ContainsFunc(f.Include, func(included string) bool { return isWithin(name, included) })
	})
	return c.found, nil
}

func isWithin(name, folder string) bool {
	return folder == "." || name == folder || strings.HasPrefix(name, folder+"/")
}

func (c *collector) onDisk(name string) string { return filepath.Join(c.Top, name) }

// addPlainFolder has git list a folder that is no repository, so that any .gitignore counts.
func (c *collector) addPlainFolder(ctx context.Context) error {
	empty, err := c.newRepository(ctx)
	if err != nil {
		return err
	}
	// Nothing says which of such a folder's files are private, so the usual ones are taken to be.
	private := []string{".env", ".env.*", "**/.claude/settings.local.json"}
	if err := empty.Append("info/exclude", gitcmd.JoinLines(slices.Concat(c.LeaveOut, private))); err != nil {
		return err
	}
	git := c.UsersGit.In(c.Top).WithEnv(map[string]string{"GIT_DIR": empty.GitDir, "GIT_WORK_TREE": c.Top})
	_, err = c.addUntracked(ctx, git, ".", maxNesting)
	return err
}

func (c *collector) newRepository(ctx context.Context, options ...string) (gitrepo.Repository, error) {
	dir, err := os.MkdirTemp(c.Scratch, "repository")
	if err != nil {
		return gitrepo.Repository{}, err
	}
	return gitrepo.Init(ctx, c.PlainGit, dir, options...)
}

// addRepository adds the repository whose work tree is at dir, and those inside it.
func (c *collector) addRepository(ctx context.Context, dir string, start api.Start, nestingLeft int) error {
	if nestingLeft == 0 {
		return fmt.Errorf("%s lies inside more than %d repositories", c.onDisk(dir), maxNesting)
	}
	source := repository{git: c.UsersGit.In(c.onDisk(dir)).WithEnv(map[string]string{"GIT_DIR": filepath.Join(c.onDisk(dir), ".git")})}
	index, err := source.readSettledIndex(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", c.onDisk(dir), err)
	}
	fresh, err := c.newRepository(ctx, source.initOptions(ctx)...)
	if err != nil {
		return err
	}
	if err := source.copyTo(ctx, fresh, copyOrder{start: start, history: c.History, allBranches: c.AllBranches, index: index}); err != nil {
		return fmt.Errorf("%s: %w", c.onDisk(dir), err)
	}
	if err := c.addTracked(ctx, fresh, dir, index, nestingLeft); err != nil {
		return err
	}
	included, err := c.addUntracked(ctx, source.git, dir, nestingLeft)
	if err != nil {
		return err
	}
	// What the user's own rules ignore has to stay ignored without them, or a push would publish it.
	if err := fresh.Append("info/exclude", source.ownIgnoreRules(ctx)+ignoreRulesFor(included)); err != nil {
		return err
	}
	return c.found.Files.AddTree(path.Join(dir, ".git"), fresh.GitDir)
}

// addTracked adds the files in an index. One that git has been told not to look at is taken as it is staged, since it may be
// outside a sparse checkout, or hold the user's own passwords.
func (c *collector) addTracked(ctx context.Context, fresh gitrepo.Repository, dir string, index []gitrepo.Entry, nestingLeft int) error {
	var hidden []string
	for _, entry := range index {
		name := path.Join(dir, entry.Path)
		switch {
		case entry.Mode == gitrepo.ModeSubmodule:
			if err := c.addNested(ctx, name, nestingLeft); err != nil {
				return err
			}
		case entry.Hidden && !slices.Contains(c.Visible, name):
			hidden = append(hidden, entry.Path)
			c.found.Files[name] = filepath.Join(fresh.Git.Dir(), entry.Path)
		default:
			c.addFile(name)
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	_, err := fresh.Git.RunWithInput(ctx, gitcmd.JoinWithNUL(hidden), "checkout-index", "-z", "--stdin")
	return err
}

// addUntracked adds the files that git does not track, and returns those of them that it ignores, relative to dir.
func (c *collector) addUntracked(ctx context.Context, git gitcmd.Runner, dir string, nestingLeft int) (included []string, err error) {
	list := func(args ...string) []string {
		listed, listErr := git.Run(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, args...)...)
		err = errors.Join(err, listErr)
		return gitcmd.SplitAtNUL(listed)
	}
	for _, name := range list("--ignored", "--directory", "--no-empty-directory") {
		c.found.Ignored = append(c.found.Ignored, strings.TrimPrefix(dir+"/"+name, "./"))
	}
	if named := c.includedIn(dir); len(named) > 0 {
		included = list(append([]string{"--ignored", "--"}, named...)...)
	}
	for _, name := range slices.Concat(list(), included) {
		if strings.HasSuffix(name, "/") { // git does not look into another repository.
			err = errors.Join(err, c.addNested(ctx, path.Join(dir, name), nestingLeft))
		} else {
			c.addFile(path.Join(dir, name))
		}
	}
	return included, err
}

// includedIn returns the parts of Include that lie in a folder, relative to it.
func (c *collector) includedIn(dir string) []string {
	var named []string
	for _, name := range c.Include {
		if isWithin(dir, name) {
			named = append(named, ".")
		} else if isWithin(name, dir) {
			named = append(named, strings.TrimPrefix(name, dir+"/"))
		}
	}
	return named
}

// addNested adds a submodule or another repository inside the folder. One that is not checked out is an empty folder.
func (c *collector) addNested(ctx context.Context, dir string, nestingLeft int) error {
	if !c.isRealFolder(dir) {
		return nil
	}
	c.found.Files[dir] = c.onDisk(dir)
	if _, err := os.Lstat(filepath.Join(c.onDisk(dir), ".git")); err != nil {
		return nil
	}
	start, err := FindStart(ctx, c.UsersGit, c.onDisk(dir))
	if err != nil {
		return fmt.Errorf("%s: %w", c.onDisk(dir), err)
	}
	for _, known := range c.SideBySide {
		if known.Path == dir && HasCommit(ctx, c.UsersGit, c.onDisk(dir), known.Commit) {
			start = known
		}
	}
	return c.addRepository(ctx, dir, start, nestingLeft-1)
}

// addFile adds a file or a link, unless it has been deleted. Like git, it follows no link on the way there.
func (c *collector) addFile(name string) {
	info, err := os.Lstat(c.onDisk(name))
	isGone := errors.Is(err, os.ErrNotExist) || err == nil && info.IsDir()
	if !isGone && c.isRealFolder(path.Dir(name)) {
		c.found.Files[name] = c.onDisk(name)
	}
}

func (c *collector) isRealFolder(name string) bool {
	isReal, isKnown := c.realFolders[name]
	if !isKnown {
		info, err := os.Lstat(c.onDisk(name))
		// What cannot be read must not pass for deleted. Writing the archive reports it.
		isReal = (err == nil && info.IsDir() || errors.Is(err, os.ErrPermission)) && c.isRealFolder(path.Dir(name))
		c.realFolders[name] = isReal
	}
	return isReal
}

// ignoreRulesFor returns rules that ignore exactly those paths.
func ignoreRulesFor(paths []string) string {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
	var rules strings.Builder
	for _, name := range paths {
		rules.WriteString("/" + escape.Replace(name) + "\n")
	}
	return rules.String()
}
