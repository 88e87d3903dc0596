package shell

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/repos"
)

// maxRepositories bounds those in a workspace, since each takes a few mounts.
const maxRepositories = 2000

// policy says which files an agent may read and write during one turn. It follows from the workspace as the turn finds it.
type policy struct {
	options Options
	finder  repos.Finder
	// repositories are those that the workspace had, and that are protected.
	repositories []repos.Repository
	// view lacks the layers and the network.
	view sandbox.View
	// logins are the files that appear without a registry's login.
	logins []string
}

func newPolicy(ctx context.Context, o Options) (*policy, error) {
	git := o.git()
	p := &policy{options: o, view: sandbox.View{Replace: map[string]string{}}}
	p.finder = repos.Finder{Git: git, Checkout: repos.Enclosing(ctx, git, o.Dir, o.Within), Skip: o.Settings.LeaveOut}
	p.view.Write = append([]string{o.commandsTemp()}, o.writable(p.finder.Checkout)...)
	p.view.Read = slices.DeleteFunc(o.readable(p.finder.Checkout), p.isWritable)
	if o.Permission == job.Edit {
		p.finder.Folders = []string{o.Dir}
	}
	p.repositories = p.finder.Find(ctx)
	if len(p.repositories) > maxRepositories {
		return nil, fmt.Errorf("%s holds over %d git repositories, whose hooks cannot all be protected: work in a folder inside it",
			o.Dir, maxRepositories)
	}
	controls := p.finder.Controls(ctx, p.repositories, o.Settings.Home())
	p.repositories = slices.DeleteFunc(p.repositories, func(r repos.Repository) bool { return !r.Exists() })
	p.hideCredentials(controls.Settings)
	p.showOwnFolders()
	p.view.Forbid = slices.DeleteFunc(controls.Forbid, func(path string) bool { return !p.isWritable(path) })
	for _, protected := range slices.Concat(controls.Protect, p.cliSettings(), o.cliTemp()) {
		p.protect(protected)
	}
	p.protectPrograms()
	slices.SortFunc(p.view.Protect, func(a, b sandbox.Protected) int { return cmp.Compare(a.Path, b.Path) })
	slices.Sort(p.view.Pin)
	p.view.Pin = slices.Compact(p.view.Pin)
	return p, ctx.Err()
}

// git returns a runner that reads the user's own settings.
func (o Options) git() gitcmd.Runner {
	home := map[string]string{"HOME": o.Settings.Home(), "XDG_CONFIG_HOME": o.Settings.Env["XDG_CONFIG_HOME"]}
	return gitcmd.New(o.Settings).WithGlobalConfig(home)
}

// isShown reports whether a setting names a path of credentials itself. One that names a folder above it does not count.
func (o Options) isShown(path string) bool {
	return path == o.Dir || slices.Contains(config.RealPaths(slices.Concat(o.Settings.ReadPaths, o.Settings.WritePaths)), path)
}

// writable returns what a turn may change, apart from its temporary folder and the caches.
func (o Options) writable(checkout repos.Checkout) []string {
	if o.Permission != job.Edit {
		return nil
	}
	paths := append([]string{o.Dir}, config.RealPaths(o.Settings.WritePaths)...)
	if checkout.CommonDir != "" && !config.Contains(o.Dir, checkout.CommonDir) {
		paths = append(paths, checkout.CommonDir)
	}
	for _, dir := range foldersAbove(o.Dir, checkout.Top) {
		paths = append(paths, sharedBuildFiles(dir)...)
	}
	return paths
}

// sharedBuildFiles returns what a package manager keeps in a monorepo's folder for all the projects below it.
func sharedBuildFiles(dir string) []string {
	names := []string{"node_modules", "package-lock.json", "yarn.lock", ".venv", "uv.lock", "target", "Cargo.lock", "go.work.sum"}
	var paths []string
	for _, name := range names {
		// A link could lead anywhere.
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Mode().Type() != os.ModeSymlink {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// readable returns what must be shown although it may lie in a hidden folder or in the machine's /tmp.
func (o Options) readable(checkout repos.Checkout) []string {
	paths := slices.Concat([]string{o.Dir, o.Temp, checkout.Top, checkout.CommonDir}, o.Readable, o.Settings.ReadPaths)
	inTmp := slices.Concat([]string{o.Settings.Home()}, process.SearchPath(o.Env["PATH"]))
	inTmp = config.RealPaths(inTmp)
	inTmp = slices.DeleteFunc(inTmp, func(path string) bool { return path == tmp() || !config.Contains(tmp(), path) })
	paths = append(config.RealPaths(paths), inTmp...)
	// Our own secrets stay hidden whatever is asked for.
	return slices.DeleteFunc(paths, func(path string) bool { return config.ContainsAny(o.Secrets, path) })
}

// secrets returns what is hidden whatever the settings say. The conversation's own folders are shown inside it.
func (o Options) secrets() []string {
	s := o.Settings
	return slices.Concat(o.Secrets, config.RealPaths([]string{s.WorkersDir(), s.CachesDir(), s.AuditDir()}))
}

func tmp() string { return config.RealPath("/tmp") }

// hideCredentials takes git's files of settings, which are masked like those of the other tools.
func (p *policy) hideCredentials(gitSettings []string) {
	o := p.options
	machine := o.machine()
	p.view.Freeze = []string{o.home()}
	for _, path := range slices.Concat(o.secrets(), slices.DeleteFunc(machine.Credentials(), o.isShown)) {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		p.view.Hide = append(p.view.Hide, path)
		p.pinWayTo(path)
		if !info.IsDir() {
			p.freezeAround(path)
		}
	}
	replace := func(file string, mask func(string) string) {
		text, err := config.ReadText(file)
		if err == nil && mask(text) != text && !o.isShown(file) && !p.isHidden(file) {
			p.view.Replace[file] = mask(text) + "\n"
			p.freezeAround(file)
			p.pinWayTo(file)
		}
	}
	replace(machine.Netrc(), func(string) string { return "" })
	for _, file := range machine.Settings() {
		replace(file, redact.Credentials)
	}
	for file := range p.view.Replace {
		p.logins = append(p.logins, file)
	}
	for _, file := range config.RealPaths(gitSettings) {
		replace(file, redact.Credentials)
	}
}

// showOwnFolders is for a workspace that holds the hidden folder with the CLI's home in it.
func (p *policy) showOwnFolders() {
	for _, path := range config.RealPaths(p.options.Readable) {
		if p.isHidden(path) && !config.ContainsAny(p.options.Secrets, path) {
			p.view.Read = append(p.view.Read, path)
		}
	}
}

func (p *policy) freezeAround(file string) {
	if dir := filepath.Dir(file); !slices.Contains(p.view.Freeze, dir) {
		p.view.Freeze = append(p.view.Freeze, dir)
	}
}

// cliSettingsFiles can make a CLI run a program, once the user starts it in that folder. They have slashes.
var cliSettingsFiles = []string{
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json",
	".codex/config.toml", ".codex/hooks.json", ".gemini/settings.json",
}

// cliSettings returns those of cliSettingsFiles that the workspace has. A placeholder for the others would be litter.
func (p *policy) cliSettings() []sandbox.Protected {
	var found []sandbox.Protected
	for _, name := range cliSettingsFiles {
		path := filepath.Join(p.options.Dir, name)
		if info, err := os.Stat(path); err == nil {
			found = append(found, sandbox.Protected{Path: path, IsDir: info.IsDir()})
		}
	}
	return found
}

// outsidePrograms are those that the worker and the CLIs look up on the PATH, and run outside the sandbox.
var outsidePrograms = []string{
	"git", "sh", "bash", "zsh", "env", "ps", "pgrep", "rg", "bwrap", "node", "npm", "go", "claude", "codex", "gemini",
}

// protectPrograms is for a PATH with a folder of the workspace on it, such as that of an activated Python environment.
func (p *policy) protectPrograms() {
	for _, dir := range config.RealPaths(process.SearchPath(p.options.Env["PATH"])) {
		if !p.isWritable(dir) {
			continue
		}
		for _, name := range outsidePrograms {
			path := filepath.Join(dir, name)
			if _, err := os.Lstat(path); err == nil {
				p.protect(sandbox.Protected{Path: path})
			} else {
				p.view.Forbid = append(p.view.Forbid, path)
			}
		}
	}
}

// protect takes a path that may lead through links, and need not exist.
func (p *policy) protect(protected sandbox.Protected) {
	way := wayTo(protected.Path)
	last := way[len(way)-1]
	if last != config.RealPath(protected.Path) { // A folder above it is missing.
		protected = sandbox.Protected{IsDir: true}
	}
	protected.Path = last
	if slices.Contains(config.RealPaths(p.options.Settings.WritePaths), last) {
		return
	}
	p.pin(way[:len(way)-1])
	if slices.Contains(config.RealPaths(p.options.Settings.ReadPaths), last) {
		protected.Mask = false
	}
	isKnown := slices.ContainsFunc(p.view.Protect, func(other sandbox.Protected) bool { return other.Path == last })
	// If hooks are to lie in the workspace's top, as with `core.hooksPath=.`, nothing in it could change.
	if !isKnown && last != p.options.Dir && (protected.Mask || p.isWritable(last)) {
		p.view.Protect = append(p.view.Protect, protected)
	}
}

func (p *policy) pinWayTo(path string) { p.pin(wayTo(filepath.Dir(path))) }

func (p *policy) pin(paths []string) {
	for _, path := range paths {
		if p.isWritable(filepath.Dir(path)) {
			p.view.Pin = append(p.view.Pin, path)
		}
	}
}

// isWritable reports whether a real path lies in a writable folder. It may be protected all the same.
func (p *policy) isWritable(path string) bool { return config.ContainsAny(p.view.Write, path) }

func (p *policy) isHidden(path string) bool {
	return len(deepest(p.view.Hide, path)) >= max(1, len(deepest(p.view.Read, path)), len(deepest(p.view.Write, path)))
}

func (p *policy) isSecret(path string) bool {
	return p.isHidden(path) && config.ContainsAny(p.options.secrets(), path)
}

// mayRead is for the CLI's own tools, which run outside the sandbox. They get less than commands do: the repository, and what the
// settings name. A folder is refused if a search in it would come upon something hidden.
func (p *policy) mayRead(path string) bool {
	o := p.options
	roots := config.RealPaths(slices.Concat([]string{p.finder.Checkout.Top, o.Dir}, p.view.Write, o.Readable, o.Settings.ReadPaths))
	_, isReplaced := p.view.Replace[path]
	holdsHidden := slices.ContainsFunc(p.view.Hide, func(hidden string) bool { return config.Contains(path, hidden) })
	return config.ContainsAny(roots, path) && !p.isHidden(path) && !isReplaced && !holdsHidden
}

// mayWrite is for those tools too. Unlike a command, they can be kept from files that do not exist yet.
func (p *policy) mayWrite(path string) bool {
	root := deepest(p.view.Write, path)
	if root == "" || p.isHidden(path) || slices.Contains(p.view.Forbid, path) || p.view.Replace[path] != "" {
		return false
	}
	for _, protected := range p.view.Protect {
		if config.Contains(protected.Path, path) && config.Contains(root, protected.Path) {
			return false
		}
	}
	if root == p.finder.Checkout.CommonDir {
		return false
	}
	inside := strings.ToLower(filepath.ToSlash(path[len(root):])) + "/"
	return !slices.ContainsFunc(append([]string{".git"}, cliSettingsFiles...), func(name string) bool {
		return strings.Contains(inside, "/"+name+"/")
	})
}
