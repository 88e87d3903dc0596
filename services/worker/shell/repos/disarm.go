package repos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// harmless matches the settings that `git init`, `git clone` and their like write, none of which names a program.
var harmless = regexp.MustCompile(`^(` +
	`core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|worktree|autocrlf|eol)|` +
	`core\.sparsecheckout(cone)?|index\.sparse|extensions\.\w+|user\.(name|email)|init\.defaultbranch|(commit|tag)\.gpgsign|` +
	`remote\..+\.(url|pushurl|fetch|tagopt|mirror|promisor|partialclonefilter)|branch\..+\.(remote|merge|rebase)|` +
	`submodule\.active|submodule\..+\.(url|active|branch)|lfs\.repositoryformatversion|gc\.auto` +
	`)$`)

// Disarm switches off the hooks of a repository that an agent has made, and the settings that could name a program.
// What it takes out stays in the git folder, under a name that ends in ".disabled". It reports whether there was any such thing.
// No command of the agent's may be running.
func (f Finder) Disarm(ctx context.Context, gitDir string) (bool, error) {
	hadHooks, err := disableHooks(filepath.Join(gitDir, "hooks"))
	errs := []error{err}
	hadSettings := false
	for _, name := range []string{"config", "config.worktree"} {
		had, err := f.disableSettings(ctx, filepath.Join(gitDir, name))
		hadSettings = hadSettings || had
		errs = append(errs, err)
	}
	return hadHooks || hadSettings, errors.Join(errs...)
}

func disableHooks(dir string) (bool, error) {
	info, err := os.Lstat(dir)
	if err != nil {
		return false, nil
	}
	hooks, err := os.ReadDir(dir)
	isHook := func(entry os.DirEntry) bool { return !strings.HasSuffix(entry.Name(), ".sample") }
	if info.IsDir() && err == nil && !slices.ContainsFunc(hooks, isHook) {
		return false, nil
	}
	return true, setAside(dir)
}

func (f Finder) disableSettings(ctx context.Context, file string) (bool, error) {
	info, err := os.Lstat(file)
	if err != nil {
		return false, nil
	}
	if !info.Mode().IsRegular() {
		return true, setAside(file)
	}
	git := f.Git.In(string(filepath.Separator))
	settings := listSettings(ctx, git, "--file", file, "--no-includes")
	isHarmful := func(s setting) bool { return !harmless.MatchString(s.key) }
	if len(settings) > 0 && !slices.ContainsFunc(settings, isHarmful) || info.Size() == 0 {
		return false, nil
	}
	if err := setAside(file); err != nil {
		return true, err
	}
	for _, s := range slices.DeleteFunc(settings, isHarmful) {
		if _, err := git.Run(ctx, "config", "--file", file, "--add", "--", s.key, s.value); err != nil {
			return true, err
		}
	}
	return true, nil
}

// setAside renames a path. The agent may have made its folder read-only.
func setAside(path string) error {
	aside := path + ".disabled"
	if exists(aside) {
		aside = fmt.Sprintf("%s.%s.disabled", path, job.NewID())
	}
	if info, err := os.Stat(filepath.Dir(path)); err == nil {
		_ = os.Chmod(filepath.Dir(path), info.Mode()|0o700) // If this fails, so does the rename.
	}
	return os.Rename(path, aside)
}
