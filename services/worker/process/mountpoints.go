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

// MountPoint is a path that a CLI's sandbox keeps commands from creating, by mounting over an
// empty folder, or an empty read-only file, that it puts there. A sandbox that is cut short leaves
// those behind, where they look like the agent's work, and where .git/config.lock stops git.
type MountPoint struct {
	Path   string `json:"path"`
	Folder bool   `json:"folder,omitempty"`
}

// WatchMountPoints notes which of the points do not exist as a turn begins. End removes those that
// do by then, if the turn ran tools. If the worker dies first, the keeper does.
func (p *Process) WatchMountPoints(points []MountPoint) (end func(ranTools bool)) {
	missing := slices.DeleteFunc(slices.Clone(points), func(point MountPoint) bool {
		_, err := os.Lstat(point.Path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	if len(missing) == 0 {
		return func(bool) {}
	}
	toKeeper := json.NewEncoder(p.leash)
	_ = toKeeper.Encode(missing) // a keeper that has exited needs no telling
	return func(ranTools bool) {
		if ranTools {
			removeMountPoints(missing)
		}
		_ = toKeeper.Encode(nil)
	}
}

// removeMountPoints spares those that another sandbox is using, since removing one undoes its mount.
func removeMountPoints(points []MountPoint) {
	left := slices.DeleteFunc(slices.Clone(points), func(point MountPoint) bool { return !point.isLeft() })
	if len(left) == 0 {
		return
	}
	mounts := allMounts()
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`) // as in proc_pid_mountinfo(5)
	for _, point := range left {
		if path, err := filepath.EvalSymlinks(point.Path); err == nil && !strings.Contains(mounts, escape.Replace(path)+" ") {
			_ = os.Remove(path) // it fails for a folder that holds anything, as it should
		}
	}
}

func (m MountPoint) isLeft() bool {
	info, err := os.Lstat(m.Path)
	if err != nil || m.Folder {
		return err == nil && info.IsDir()
	}
	return info.Mode().IsRegular() && info.Size() == 0 && info.Mode()&0o222 == 0
}

// allMounts lists what each process on the machine has mounted.
func allMounts() string {
	var all strings.Builder
	files, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, file := range files {
		listing, _ := os.ReadFile(file) // one that has ended has none
		all.Write(listing)
	}
	return all.String()
}
