package repos

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Controls are the paths through which git could be made to run a program. They may lead through links, and need not exist.
type Controls struct {
	// Protect must not change.
	Protect []sandbox.Protected
	// Forbid must not come to exist. git fails on an empty one, so no placeholder can stand there.
	Forbid []string
	// Settings are the files of settings outside the repositories: the user's, the machine's, and those that they include.
	Settings []string
}

// pointsElsewhere matches the settings that name further paths. A repository without any needs no run of git.
var pointsElsewhere = regexp.MustCompile(`(?i)hookspath|include|worktreeconfig|fsmonitor`)

// Controls returns those of the repositories, and those of the user's own settings. home is the user's.
func (f Finder) Controls(ctx context.Context, repositories []Repository, home string) Controls {
	var c Controls
	global := listSettings(ctx, f.Git.In(string(filepath.Separator)))
	c.addSettings(global, "", home)
	for _, protected := range c.Protect {
		c.Settings = append(c.Settings, protected.Path)
	}
	hasConditions := slices.ContainsFunc(global, func(s setting) bool { return strings.HasPrefix(s.key, "includeif.") })
	for _, r := range repositories {
		settings := global
		common := commonDirOf(r.GitDir)
		if pointsElsewhere.MatchString(readSmall(filepath.Join(common, "config"))) || hasConditions && r.Top == f.Checkout.Top {
			settings = listSettings(ctx, f.Git.WithEnv(map[string]string{"GIT_DIR": r.GitDir}))
		}
		c.addRepository(r, common, settings)
		c.addSettings(settings, cmp.Or(r.Top, r.GitDir), home)
	}
	return c
}

func (c *Controls) addRepository(r Repository, common string, settings []setting) {
	if r.Top != "" {
		if dotGit := filepath.Join(r.Top, ".git"); dotGit != r.GitDir {
			c.Protect = append(c.Protect, sandbox.Protected{Path: dotGit})
		}
	}
	if !r.Exists() {
		return // If it becomes one, Disarm sees to it.
	}
	if common == r.GitDir {
		c.Protect = append(c.Protect, sandbox.Protected{Path: filepath.Join(common, "config"), Mask: true})
		c.Forbid = append(c.Forbid, filepath.Join(common, "commondir"))
		c.addHooks(filepath.Join(common, "hooks"))
	} else {
		c.Protect = append(c.Protect, sandbox.Protected{Path: filepath.Join(r.GitDir, "commondir")})
	}
	own := filepath.Join(r.GitDir, "config.worktree")
	if exists(own) || slices.ContainsFunc(settings, func(s setting) bool { return s.key == "extensions.worktreeconfig" }) {
		c.Protect = append(c.Protect, sandbox.Protected{Path: own, Mask: true})
	}
}

// addHooks also protects the scripts that hooks are links to.
func (c *Controls) addHooks(dir string) {
	c.Protect = append(c.Protect, sandbox.Protected{Path: dir, IsDir: true})
	hooks, _ := os.ReadDir(dir)
	for _, hook := range hooks {
		if path := filepath.Join(dir, hook.Name()); hook.Type() == os.ModeSymlink {
			c.Protect = append(c.Protect, sandbox.Protected{Path: path})
		}
	}
	// Husky's own hooks lie in "_", and run the scripts beside that folder.
	if filepath.Base(dir) == "_" {
		c.Protect = append(c.Protect, sandbox.Protected{Path: filepath.Dir(dir), IsDir: true})
	}
}

// addSettings takes the folder in which hooks run, or "" to leave them out.
func (c *Controls) addSettings(settings []setting, top, home string) {
	for _, s := range settings {
		value := s.value
		if rest, ok := strings.CutPrefix(value, "~/"); ok {
			value = filepath.Join(home, rest)
		}
		if file := (sandbox.Protected{Path: s.file, Mask: true}); !slices.Contains(c.Protect, file) {
			c.Protect = append(c.Protect, file)
		}
		switch {
		case value == "":
		case strings.HasPrefix(s.key, "include") && strings.HasSuffix(s.key, ".path"):
			c.Protect = append(c.Protect, sandbox.Protected{Path: resolve(filepath.Dir(s.file), value), Mask: true})
		case top == "":
		case s.key == "core.hookspath":
			c.addHooks(strings.TrimRight(resolve(top, value), "/"))
		case s.key == "core.fsmonitor" && exists(resolve(top, value)):
			c.Protect = append(c.Protect, sandbox.Protected{Path: resolve(top, value)})
		}
	}
}

// setting is a line of `git config --list`.
type setting struct{ file, key, value string }

// listSettings returns the settings that come from files. If git cannot read one, it returns those before it.
func listSettings(ctx context.Context, git gitcmd.Runner, options ...string) []setting {
	listed, _ := git.Run(ctx, append([]string{"config", "--list", "--show-origin", "-z"}, options...)...)
	fields := strings.Split(listed, "\x00")
	var settings []setting
	for i := 0; i+1 < len(fields); i += 2 {
		if file, isFile := strings.CutPrefix(fields[i], "file:"); isFile {
			key, value, _ := strings.Cut(fields[i+1], "\n")
			settings = append(settings, setting{file: file, key: key, value: value})
		}
	}
	return settings
}
