package foldercopy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// An environment outside the folder, as conda and pyenv keep them, is not copied and is not ours to rewrite. If the project
// is installed there as editable, only PYTHONPATH can make Python import the copy's code, since that comes first.

// finderEntry matches an entry of the mapping in setuptools' editable finder: a module's name and its path.
var finderEntry = regexp.MustCompile(`'(\w+)': '([^']+)'`)

// overrideEditables adds to the PYTHONPATH in env what the user's Python environments would import from origin, as paths in work.
func overrideEditables(env map[string]string, origin, work string) {
	var paths []string
	for _, dir := range sitePackages(env) {
		if config.Contains(origin, dir) {
			continue // The copy has its own.
		}
		for _, imported := range editablePaths(dir) {
			imported = config.RealPath(imported)
			if relative, err := filepath.Rel(origin, imported); err == nil && filepath.IsLocal(relative) {
				paths = append(paths, filepath.Join(work, relative))
			}
		}
	}
	if len(paths) > 0 {
		slices.Sort(paths)
		paths = append(filepath.SplitList(env["PYTHONPATH"]), slices.Compact(paths)...)
		env["PYTHONPATH"] = strings.Join(paths, string(filepath.ListSeparator))
	}
}

// sitePackages returns the real paths of the package folders of each Python on the PATH, and of the user's own.
func sitePackages(env map[string]string) []string {
	prefixes := []string{filepath.Join(env["HOME"], ".local")}
	for _, dir := range filepath.SplitList(env["PATH"]) {
		prefixes = append(prefixes, filepath.Dir(dir))
		if filepath.Base(dir) == "shims" { // pyenv picks one of these.
			versions, _ := filepath.Glob(filepath.Join(filepath.Dir(dir), "versions", "*"))
			prefixes = append(prefixes, versions...)
		}
	}
	var dirs []string
	for _, prefix := range slices.DeleteFunc(prefixes, func(prefix string) bool { return !filepath.IsAbs(prefix) }) {
		found, _ := filepath.Glob(filepath.Join(prefix, "lib", "python*", "*-packages")) // A bad pattern finds nothing.
		for _, dir := range append(found, filepath.Join(prefix, "Lib", "site-packages")) {
			dirs = append(dirs, config.RealPath(dir))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// editablePaths returns the folders that a package folder's editable installs are imported from.
func editablePaths(dir string) []string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	names, _ := disk.ReadNames(root) // What cannot be read is not imported either.
	var paths []string
	for _, name := range names {
		isFinder := strings.HasPrefix(name, "__editable__") && strings.HasSuffix(name, ".py")
		if isFinder || strings.HasSuffix(name, ".pth") {
			content, _ := agent.ReadRegular(root, name, maxScriptBytes)
			paths = append(paths, parseEditable(string(content))...)
		}
	}
	return paths
}

// parseEditable reads a path file or a finder.
func parseEditable(content string) []string {
	var paths []string
	for line := range strings.Lines(content) {
		paths = append(paths, strings.TrimSpace(line))
		for _, entry := range finderEntry.FindAllStringSubmatch(line, -1) {
			if module, path := entry[1], entry[2]; filepath.Base(path) == module {
				paths = append(paths, filepath.Dir(path))
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}
