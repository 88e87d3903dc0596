package process

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MountPoint is a path that a CLI's own sandbox keeps commands from creating. The sandbox puts an
// empty folder or an empty read-only file there, and mounts over it. A sandbox that is cut short
// leaves these placeholders behind, where they look like the agent's work, and where .git/config.lock stops git.
type MountPoint struct {
	Path   string `json:"path"`
	Folder bool   `json:"folder,omitempty"`
}

// WatchMountPoints notes which of the points do not exist as a turn begins. Call end after the turn:
// if the turn ran tools, it removes the placeholders that have appeared. If the worker dies first, the reaper removes them.
func (p *Process) WatchMountPoints(points []MountPoint) (end func(ranTools bool)) {
	missing := slices.DeleteFunc(slices.Clone(points), func(point MountPoint) bool {
		_, err := os.Lstat(point.Path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	if len(missing) == 0 {
		return func(bool) {}
	}
	toReaper := json.NewEncoder(p.control)
	_ = toReaper.Encode(missing) // this fails only if the reaper has exited
	return func(ranTools bool) {
		if ranTools {
			removeMountPoints(missing)
		}
		_ = toReaper.Encode(nil)
	}
}

// removeMountPoints spares the placeholders that another sandbox is using, since removing one undoes its mount.
func removeMountPoints(points []MountPoint) {
	left := slices.DeleteFunc(slices.Clone(points), func(point MountPoint) bool { return !point.hasPlaceholder() })
	if len(left) == 0 {
		return
	}
	mounts := allMounts()
	for _, point := range left {
		path, err := filepath.EvalSymlinks(point.Path)
		if err == nil && !isMounted(mounts, path) {
			_ = os.Remove(path) // this fails for a folder that holds anything, as it should
		}
	}
}

// hasPlaceholder reports whether what lies at the path looks like a sandbox's placeholder.
func (m MountPoint) hasPlaceholder() bool {
	info, err := os.Lstat(m.Path)
	if err != nil {
		return false
	}
	if m.Folder {
		return info.IsDir()
	}
	return info.Mode().IsRegular() && info.Size() == 0 && info.Mode()&0o222 == 0
}

// allMounts returns the mountinfo files of all processes on the machine, joined.
func allMounts() string {
	var all strings.Builder
	files, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, file := range files {
		listing, _ := os.ReadFile(file) // the process may have ended
		all.Write(listing)
	}
	return all.String()
}

// isMounted looks for a path in mountinfo, which escapes it as proc_pid_mountinfo(5) says.
func isMounted(mountinfo, path string) bool {
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	return strings.Contains(mountinfo, escape.Replace(path)+" ")
}
