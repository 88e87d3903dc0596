package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
)

// Without its capabilities, root still owns files such as /etc/shadow. Landlock has no rule that
// denies, so a folder that holds such a file is granted entry by entry, and the file is left out.
// Changing to another user would not do: a rootless container may have no other, and that user
// could reach neither a workspace nor a CLI that lies under /root.

// Survey returns a copy of the rules, with Root set, and Mixed filled in if Landlock is to confine root.
// Call it in the worker, which remembers what it found in the system's program folders.
func (r Rules) Survey() *Rules {
	r.Root = IsRoot()
	if !r.Root || r.Version == 0 {
		return &r
	}
	r.Mixed = maps.Clone(surveyPrograms())
	// The kernel's own folders change all the time, and the kernel guards what is secret in them by other means.
	skipped := append(realPaths(programFolders()), "/proc", "/sys", "/dev")
	maps.Copy(r.Mixed, survey(r.publicPaths(), skipped))
	return &r
}

// surveyPrograms runs once, since it looks at some 100,000 files.
var surveyPrograms = sync.OnceValue(func() map[string]bool { return survey(realPaths(programFolders()), nil) })

// survey returns the mixed folders in and below paths, apart from the paths that lie in a skipped folder.
func survey(paths, skipped []string) map[string]bool {
	mixed := map[string]bool{}
	for _, path := range paths {
		if !config.ContainsAny(skipped, path) {
			findMixed(path, mixed)
			skipped = append(skipped, path)
		}
	}
	return mixed
}

// findMixed adds each folder that holds something private to mixed, from dir down.
func findMixed(dir string, mixed map[string]bool) {
	entries, _ := os.ReadDir(dir) // if we cannot list it, neither can a confined process
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			findMixed(path, mixed)
		}
		if mixed[path] || isPrivate(entry) {
			mixed[dir] = true
		}
	}
}

// isPrivate reports whether other users are kept from reading a file, or from entering a folder.
func isPrivate(entry fs.DirEntry) bool {
	info, err := entry.Info()
	if err != nil {
		return true
	}
	if info.IsDir() {
		return info.Mode()&0o001 == 0
	}
	return info.Mode()&0o004 == 0
}

// publicParts returns the paths to grant whole, so that all of path is granted but what is private.
func (r Rules) publicParts(path string) []string {
	if !r.Mixed[path] {
		return []string{path}
	}
	var parts []string
	entries, _ := os.ReadDir(path) // if this fails, nothing in the folder is granted
	for _, entry := range entries {
		// A rule for a link would grant its target.
		if entry.Type() != fs.ModeSymlink && !isPrivate(entry) {
			parts = append(parts, r.publicParts(filepath.Join(path, entry.Name()))...)
		}
	}
	return parts
}

// publicPaths returns the system's paths and the rules' public ones, with links resolved.
func (r Rules) publicPaths() []string {
	paths := realPaths(slices.Concat(SystemPaths(), r.Public))
	slices.Sort(paths)
	return slices.Compact(paths)
}

func realPaths(paths []string) []string {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		resolved[i] = config.RealPath(path)
	}
	return resolved
}
