package shadow

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

var usesSHA256 = regexp.MustCompile(`(?i)objectformat\s*=\s*sha256`)

// followedSettings decide what `git add` takes and in which form, and none of them names a command.
func followedSettings() []string {
	return []string{
		"core.attributesfile", "core.autocrlf", "core.checkstat", "core.eol", "core.excludesfile", "core.filemode",
		"core.ignorecase", "core.longpaths", "core.precomposeunicode", "core.sparsecheckout", "core.sparsecheckoutcone",
		"core.symlinks", "core.trustctime",
	}
}

// sources returns the files in a repository that say what git tracks and ignores, by their names in a git folder.
func (w *worktree) sources() map[string]string {
	if !w.isRepository() {
		return nil
	}
	own, common := w.shadow.location.findGitDirs(w.top)
	return map[string]string{
		"config":               filepath.Join(common, "config"),
		"config.worktree":      filepath.Join(own, "config.worktree"),
		"index":                filepath.Join(own, "index"),
		"info/attributes":      filepath.Join(common, "info", "attributes"),
		"info/exclude":         filepath.Join(common, "info", "exclude"),
		"info/sparse-checkout": filepath.Join(own, "info", "sparse-checkout"),
	}
}

// describeInputs gives another text whenever load would read something else. It is never empty.
func (w *worktree) describeInputs() string {
	env := w.shadow.location.HomeEnv
	userDir := filepath.Join(cmp.Or(env["XDG_CONFIG_HOME"], filepath.Join(env["HOME"], ".config")), "git")
	files := []string{filepath.Join(env["HOME"], ".gitconfig")}
	for _, name := range []string{"config", "attributes", "ignore"} {
		files = append(files, filepath.Join(userDir, name))
	}
	for _, file := range w.sources() {
		files = append(files, file)
	}
	slices.Sort(files)
	return "read\n" + gitcmd.DescribeFiles(files)
}

// load makes our git folder anew, from the work tree's own index and rules.
func (w *worktree) load(ctx context.Context) error {
	s := w.shadow
	w.tree = ""
	w.isListed = false
	w.hasOutsideRules = false
	w.folders = nil
	w.refreshAt = time.Time{}
	if err := errors.Join(os.RemoveAll(w.state), s.makeGitDir(w.state)); err != nil {
		return err
	}
	w.git = s.git.In(w.top).
		WithEnv(s.location.HomeEnv).
		WithEnv(map[string]string{"GIT_DIR": w.state, "GIT_WORK_TREE": w.top}).
		Set("core.safecrlf", "false").
		Set("core.splitIndex", "false").
		Set("core.untrackedCache", "false")
	if runtime.GOOS == "windows" {
		w.git = w.git.Set("core.fileMode", "false")
	}
	if s.hasLFS {
		w.git = w.git.WithLFSFilter().Set("lfs.storage", s.lfsStorage())
	}
	if !w.isRepository() {
		return w.loadWithoutRepository(ctx)
	}
	own, common := s.location.findGitDirs(w.top)
	if err := errors.Join(s.borrow(common), w.copySources(own)); err != nil {
		return err
	}
	return w.followSettings(ctx)
}

func (w *worktree) loadWithoutRepository(ctx context.Context) error {
	if base := (Location{Mounts: w.mounts}).topCommit(); base != "" {
		_, err := w.git.WithIndex(w.seed()).Run(ctx, "read-tree", base)
		w.refreshAt = time.Now()
		return err
	}
	var patterns []string
	for _, name := range w.shadow.location.LeaveOut {
		patterns = append(patterns, escapePattern(name)+"/")
	}
	return os.WriteFile(filepath.Join(w.state, "info", "exclude"), []byte(gitcmd.JoinLines(patterns)), 0o600)
}

var specialInPattern = regexp.MustCompile(`[\\*?\[#! ]`)

// escapePattern makes a line for an ignore file that matches just that path. No line can hold a line break.
func escapePattern(path string) string {
	return strings.NewReplacer("\n", "?", "\r", "?").Replace(specialInPattern.ReplaceAllString(path, `\$0`))
}

func (w *worktree) copySources(gitDir string) error {
	read := func(file string) []byte { return w.shadow.location.read(filepath.Split(file)) }
	var errs []error
	for name, file := range w.sources() {
		info, err := os.Stat(file)
		switch {
		case err != nil:
		case name == "index":
			errs = append(errs, gitcmd.WriteIndex(w.seed(), read(file), info.ModTime()))
			w.refreshAt = info.ModTime().Truncate(time.Second).Add(time.Second)
		case strings.HasPrefix(name, "info/"):
			errs = append(errs, os.WriteFile(filepath.Join(w.state, name), read(file), 0o600))
		}
	}
	shared, _ := fs.Glob(os.DirFS(gitDir), "sharedindex.*") // where a split index has most of its entries
	for _, name := range shared {
		errs = append(errs, os.WriteFile(filepath.Join(w.state, name), read(filepath.Join(gitDir, name)), 0o600))
	}
	return errors.Join(errs...)
}

var filterCommand = regexp.MustCompile(`^filter\.(.+)\.(clean|process)$`)

// followSettings has git read the work tree's config, which runs nothing, and takes over the settings that are safe.
func (w *worktree) followSettings(ctx context.Context) error {
	s := w.shadow
	listed, err := s.RepositoryAt(w.top).WithGlobalConfig(s.location.HomeEnv).Run(ctx, "config", "--null", "--list")
	if err != nil {
		return err
	}
	w.filters = nil
	for _, setting := range gitcmd.SplitAtNUL(listed) {
		key, value, hasValue := strings.Cut(setting, "\n")
		if !hasValue {
			value = "true"
		}
		if slices.Contains(followedSettings(), key) {
			w.git = w.git.Set(key, value)
		}
		if key == "core.excludesfile" || key == "core.attributesfile" {
			w.hasOutsideRules = true
		}
		if filter := filterCommand.FindStringSubmatch(key); filter != nil && filter[1] != gitcmd.LFSFilter {
			w.filters = append(w.filters, filter[1])
		}
	}
	return nil
}
