// Package guidance reads what people write for an agent: instructions, skills and sub-agents.
//
// A CLI would read these by itself. But it follows a repository's links to any file, and obeys a skill's hooks and grants,
// which outrank a turn's permission. So the adapters read them through this package, and give the CLI copies in its own home.
package guidance

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/pkg/config"
)

const (
	// maxFileBytes is how much of a file is read. That is more than a model's context holds.
	maxFileBytes = 4 << 20
	// maxFiles bounds the files that one folder, or one chain of imports, gives.
	maxFiles = 1000
	// maxDepth bounds how deeply folders and imports may nest.
	maxDepth = 5
)

// Source reads files on behalf of their author. The zero Source is for the user and the operator, who may name any file.
type Source struct {
	// Within, if set, is the real path of the repository that all links and imports must stay in.
	Within string
	// Hidden are real paths that are not read even there.
	Hidden []string
	// Home is what "~" stands for in an import. If it is empty, such an import is passed over.
	Home string
}

// Allows reports whether a path, with all links followed, is one that the source may read.
func (s Source) Allows(path string) bool {
	if s.Within == "" {
		return true
	}
	path = config.RealPath(path)
	if !config.Contains(s.Within, path) || slices.Contains(strings.Split(filepath.ToSlash(path[len(s.Within):]), "/"), ".git") {
		return false
	}
	return !slices.ContainsFunc(s.Hidden, func(hidden string) bool {
		return config.Contains(hidden, path) && config.Contains(s.Within, hidden)
	})
}

// Read returns a file's text. It reports false for one that is missing, out of bounds, or not text.
func (s Source) Read(path string) (string, bool) {
	file, err := s.open(path)
	if err != nil {
		return "", false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err != nil {
		return "", false
	}
	text, err := config.DecodeText(content)
	if err != nil { // One stray byte does not make a CLI pass over a file.
		text = strings.ToValidUTF8(string(content), "\ufffd")
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), !strings.ContainsRune(text, 0)
}

// open does not wait on a pipe. It opens through a root, since an agent may swap a folder for a link after the check.
func (s Source) open(path string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	if s.Within == "" {
		return os.OpenFile(path, flags, 0)
	}
	if _, err := os.Lstat(path); err != nil {
		return nil, err // This is the usual case, and the cheaper check.
	}
	name, err := filepath.Rel(s.Within, config.RealPath(path))
	if err != nil || !s.Allows(path) {
		return nil, fs.ErrPermission
	}
	root, err := os.OpenRoot(s.Within)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, flags, 0)
}

// list returns the paths of a folder's entries, in order.
func (s Source) list(dir string) []string {
	folder, err := s.open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxFiles) // A file has none.
	slices.Sort(names)
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}

// Find returns the files with that extension in a folder, and in those below it.
func (s Source) Find(dir, extension string) []string {
	var found []string
	level := []string{dir}
	for range maxDepth {
		var next []string
		for _, folder := range level[:min(len(level), maxFiles)] {
			for _, path := range s.list(folder) {
				if strings.EqualFold(filepath.Ext(path), extension) {
					found = append(found, path)
				} else {
					next = append(next, path)
				}
			}
		}
		level = next
	}
	return found[:min(len(found), maxFiles)]
}

// Repository returns the top of the repository that a folder lies in, or the folder itself. It does not look above limit,
// unless that is "".
func Repository(dir, limit string) string {
	for top := dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
		if top == limit || top == filepath.Dir(top) {
			return dir
		}
	}
}

// Down returns the folders from top down to dir, which is or lies in it. If top is "", they begin below the disk's own.
func Down(top, dir string) []string {
	var folders []string
	for ; dir != top && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		folders = append(folders, dir)
	}
	if top != "" {
		folders = append(folders, top)
	}
	slices.Reverse(folders)
	return folders
}
