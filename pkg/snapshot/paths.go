package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Paths in this package are relative and clean, and use slashes. They need not be UTF-8. The top folder's path is empty.

const (
	gitFolder = ".git"
	indexPath = gitFolder + "/index"
	lfsPath   = gitFolder + "/lfs"
)

// comparePaths orders paths as a walk meets them: by name, with all that a folder holds right after the folder.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// after returns the first path that sorts after a folder and all that it holds.
func after(folder string) string { return folder + "\x00" }

func sortedPaths[V any](byPath map[string]V) []string {
	return slices.SortedFunc(maps.Keys(byPath), comparePaths)
}

func join(folder, name string) string {
	if folder == "" {
		return name
	}
	return folder + "/" + name
}

func split(path string) (folder, name string) {
	slash := strings.LastIndexByte(path, '/')
	return path[:max(slash, 0)], path[slash+1:]
}

func folderOf(path string) string {
	folder, _ := split(path)
	return folder
}

// isWithin reports whether a path is a folder or lies in it.
func isWithin(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (folder == "" || rest == "" || rest[0] == '/')
}

// inGitFolder reports whether a path is a .git or lies in one. Some disks ignore letter case, so git does too.
func inGitFolder(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if strings.EqualFold(name, gitFolder) {
			return true
		}
	}
	return false
}

// gitPart returns the end of a path from its first .git on, or "" if it has none.
func gitPart(path string) string {
	if !strings.Contains(path, gitFolder) { // That is nearly every path, and saves an allocation.
		return ""
	}
	start := strings.Index("/"+path+"/", "/"+gitFolder+"/")
	if start < 0 {
		return ""
	}
	return path[start:]
}

func isGitIndex(path string) bool { return gitPart(path) == indexPath }

func inLFSFolder(path string) bool { return isWithin(gitPart(path), lfsPath) }

// belongsInBase reports whether a path of a checkout is the same in every checkout of its commit.
func belongsInBase(path string) bool {
	part := gitPart(path)
	return part == "" || part == gitFolder || part == indexPath || inLFSFolder(path)
}
