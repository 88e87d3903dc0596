package incoming

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// settingsNames are the files and folders from which a CLI takes hooks, MCP servers, permissions, skills, subagents or variables.
// They count in any folder, since the user may start any of the CLIs there. Each is folded.
var settingsNames = []string{".claude", ".claude.json", ".claude-plugin", ".mcp.json", ".codex", ".agents", ".gemini", ".env"}

// pluginSettings lie beside a .claude-plugin. A repository's own settings may have Claude Code load such a plugin from its files.
var pluginSettings = []string{"hooks", "commands", "agents", "skills", "bin", "monitors", ".lsp.json", "settings.json"}

// bareSettings are what git obeys in a folder that it takes for a bare repository, as soon as a shell's prompt asks it there.
var bareSettings = []string{"config", "config.worktree", "commondir", "hooks"}

// maxLinks is how many links a system follows for one path.
const maxLinks = 40

// withholder makes parts of the workspace as the originals have them. Its paths are relative to the workspace.
type withholder struct {
	ctx context.Context
	// root has the workspace and WithheldDir.
	root      *os.Root
	workspace *os.Root
	originals originals
	// known are the agent's files and links, and the originals, sorted by their folded paths.
	known []knownPath

	// protected and settled have the folded paths that protect and settle have been given.
	protected, settled map[string]bool
	withheld           map[string]Withheld
	// err is the first failure to move a file away.
	err error
}

type knownPath struct{ folded, path string }

// withholdSettings withholds what the agent has changed of the CLIs' settings and in the folders of hooks,
// and its links that lead outside the workspace.
func withholdSettings(ctx context.Context, root *os.Root, files unpacked, originals originals, hooks []string) ([]Withheld, error) {
	workspace, err := root.OpenRoot(WorkspaceDir)
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	w := &withholder{ctx: ctx, root: root, workspace: workspace, originals: originals}
	w.protected = map[string]bool{}
	w.settled = map[string]bool{}
	w.withheld = map[string]Withheld{}
	links := w.index(files)

	for _, known := range w.known {
		w.protectSettingsAt(known)
	}
	for _, folder := range hooks {
		if resolved, isInside := w.resolve(".", folder, maxLinks); isInside {
			w.protect(resolved)
		}
	}
	// A CLI would read whatever such a link leads to, as its instructions for example.
	for _, link := range links {
		if w.leadsOutside(link) {
			w.settle(link)
		}
	}
	byPath := func(a, b Withheld) int { return strings.Compare(a.Path, b.Path) }
	return slices.SortedFunc(maps.Values(w.withheld), byPath), w.err
}

// index fills known, and returns the agent's links.
func (w *withholder) index(files unpacked) (links []string) {
	paths := slices.Collect(maps.Keys(w.originals))
	for _, name := range files.in(WorkspaceDir) {
		kind := files[path.Join(WorkspaceDir, name)]
		if _, isOriginal := w.originals[name]; !isOriginal && !kind.IsDir() {
			paths = append(paths, name)
		}
		if kind == fs.ModeSymlink {
			links = append(links, name)
		}
	}
	slices.Sort(paths)
	for _, name := range paths {
		w.known = append(w.known, knownPath{folded: fold(name), path: name})
	}
	slices.SortStableFunc(w.known, func(a, b knownPath) int { return strings.Compare(a.folded, b.folded) })
	return links
}

// within returns the known paths that are a path or lie in it, under any spelling.
func (w *withholder) within(name string) []string {
	folded := fold(name)
	if name == "." {
		return w.between("", "\U0010FFFF")
	}
	return append(w.between(folded, folded+"\x00"), w.between(folded+"/", folded+"0")...) // "0" comes right after "/".
}

func (w *withholder) between(from, to string) []string {
	compare := func(known knownPath, folded string) int { return strings.Compare(known.folded, folded) }
	start, _ := slices.BinarySearchFunc(w.known, from, compare)
	end, _ := slices.BinarySearchFunc(w.known, to, compare)
	var paths []string
	for _, known := range w.known[start:end] {
		paths = append(paths, known.path)
	}
	return paths
}

// protectSettingsAt protects the settings that a path is a part of, or shows to be there.
func (w *withholder) protectSettingsAt(known knownPath) {
	protectIn := func(dir string, names []string) {
		for _, name := range names {
			w.protect(path.Join(dir, name))
		}
	}
	if setting, ok := cutAfter(known.path, func(folded string) bool { return slices.Contains(settingsNames, folded) }); ok {
		w.protect(setting)
		if foldName(path.Base(setting)) == ".claude-plugin" {
			protectIn(path.Dir(setting), pluginSettings)
		}
	}
	if dir := path.Dir(known.path); path.Base(known.folded) == "head" && w.mayBeBare(dir) {
		protectIn(dir, bareSettings)
	}
}

// mayBeBare reports whether a folder with a HEAD has the rest of what git looks for.
func (w *withholder) mayBeBare(dir string) bool {
	return slices.ContainsFunc([]string{"objects", "commondir"}, func(name string) bool {
		_, err := w.workspace.Lstat(path.Join(dir, name))
		return err == nil
	})
}

// protect settles a setting, and then all that it leads to: the targets of its links, and the scripts that it runs.
func (w *withholder) protect(setting string) {
	if w.protected[fold(setting)] {
		return
	}
	w.protected[fold(setting)] = true
	w.settle(setting)
	for _, name := range w.within(setting) {
		if target, isInside := w.resolve(".", name, maxLinks); isInside && target != name {
			w.protect(target)
		}
	}
	w.protectScriptsOf(setting)
}

// protectScriptsOf protects the files that a setting's commands name. Those run in the folder that has the setting.
func (w *withholder) protectScriptsOf(setting string) {
	for _, word := range wordsInCommands(w.workspace, setting) {
		script, isInside := w.resolve(path.Dir(setting), word, maxLinks)
		if isInside && len(w.between(fold(script), fold(script)+"\x00")) > 0 {
			w.protect(script)
		}
	}
}

// resolve returns the path that a target leads to from a folder, as the system would follow it. It settles each link on the way.
func (w *withholder) resolve(dir, target string, linksLeft int) (resolved string, isInside bool) {
	if path.IsAbs(target) || linksLeft == 0 {
		return "", false
	}
	resolved = dir
	for name := range strings.SplitSeq(target, "/") {
		resolved = path.Join(resolved, name)
		if !filepath.IsLocal(resolved) {
			return "", false
		}
		if _, err := w.workspace.Readlink(resolved); err == nil || w.originals[resolved].isLink() {
			w.settle(resolved)
		}
		if next, err := w.workspace.Readlink(resolved); err == nil {
			if resolved, isInside = w.resolve(path.Dir(resolved), next, linksLeft-1); !isInside {
				return "", false
			}
		}
	}
	return resolved, true
}

// leadsOutside reports whether a link leads out of the workspace, by its own words or by way of other links.
func (w *withholder) leadsOutside(link string) bool {
	target, err := w.workspace.Readlink(link)
	if err != nil {
		return false // It has been withheld already.
	}
	_, err = w.workspace.Stat(link)
	return !filepath.IsLocal(path.Join(path.Dir(link), target)) || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// settle makes a path, and all that lies in it, as the originals have it.
func (w *withholder) settle(name string) {
	if w.settled[fold(name)] {
		return
	}
	w.settled[fold(name)] = true
	paths := w.within(name)
	for _, each := range paths {
		if w.isLeaf(each) && !w.originals[each].isAt(w.workspace, each) {
			w.withhold(each)
		}
	}
	depth := strings.Count(name, "/")
	for _, each := range paths {
		original, ok := w.originals[each]
		// The agent may have deleted the folder that these were the settings of.
		owner := path.Join(append([]string{"."}, strings.Split(each, "/")[:depth]...)...)
		if ok && !w.isLeaf(each) && w.isFolder(owner) {
			w.putBack(each, original)
		}
	}
}

// isLeaf reports whether a path is a file or a link, with no link above it.
func (w *withholder) isLeaf(name string) bool {
	info, err := w.workspace.Lstat(name)
	return err == nil && !info.IsDir() && w.isFolder(path.Dir(name))
}

// isFolder reports whether a path is a folder, with no link in it.
func (w *withholder) isFolder(name string) bool {
	if name == "." {
		return true
	}
	info, err := w.workspace.Lstat(name)
	return err == nil && info.IsDir() && w.isFolder(path.Dir(name))
}

func (w *withholder) withhold(name string) {
	w.withheld[name] = Withheld{Path: name}
	if err := move(w.root, path.Join(WorkspaceDir, name), path.Join(WithheldDir, name)); err != nil && w.err == nil {
		w.err = err
	}
}

// putBack writes an original. If that fails, as when the agent has deleted it from git too, the workspace does without it.
func (w *withholder) putBack(name string, original original) {
	_ = w.workspace.RemoveAll(name) // At most empty folders are left there.
	if original.writeTo(w.ctx, w.workspace, name) != nil {
		return
	}
	if _, wasWithheld := w.withheld[name]; !wasWithheld {
		w.withheld[name] = Withheld{Path: name, Deleted: true}
	}
}
