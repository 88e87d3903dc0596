package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// wayTo returns each folder and link that looking up an absolute path passes, and last the file itself. If the way
// breaks off, the last is the first name that is missing.
func wayTo(path string) []string {
	top := filepath.VolumeName(path) + string(filepath.Separator)
	names := strings.Split(filepath.ToSlash(path[len(top):]), "/")
	way := []string{top}
	dir := top
	for links := 0; len(names) > 0 && links <= maxLinks; {
		next := filepath.Join(dir, names[0])
		names = names[1:]
		way = append(way, next)
		target, err := os.Readlink(next)
		if err != nil {
			if _, err := os.Lstat(next); err != nil {
				break
			}
			dir = next
			continue
		}
		links++
		if filepath.IsAbs(target) {
			dir = top
		}
		names = slices.Concat(strings.Split(filepath.ToSlash(target), "/"), names)
	}
	return way
}

// foldersAbove returns the folders from the one that holds dir up to top. It returns none unless top lies above dir.
func foldersAbove(dir, top string) []string {
	var folders []string
	for top != "" && dir != top && config.Contains(top, dir) {
		dir = filepath.Dir(dir)
		folders = append(folders, dir)
	}
	return folders
}

// deepest returns the longest of dirs that is or holds path, or "".
func deepest(dirs []string, path string) string {
	found := ""
	for _, dir := range dirs {
		if len(dir) > len(found) && config.Contains(dir, path) {
			found = dir
		}
	}
	return found
}
