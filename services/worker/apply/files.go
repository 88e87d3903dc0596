package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
)

// files looks at the folder without following any link. It takes the paths of a change set.
type files struct {
	root   *os.Root
	rights disk.Rights
	// top is what those paths are relative to. prefix is the folder's own such path, with a slash at its end unless it is empty.
	top, prefix string
	gitDirs     []string
	// listings has the names in the folders that have been read, by their paths in root.
	listings map[string][]string
}

func newFiles(folder Folder) (*files, error) {
	f := &files{root: folder.Root, rights: folder.Rights, top: folder.View.Top(), listings: map[string][]string{}}
	relative, err := filepath.Rel(f.top, folder.Root.Name())
	if relative != "." {
		f.prefix = filepath.ToSlash(relative) + "/"
	}
	for _, dir := range folder.View.GitDirs() {
		f.gitDirs = append(f.gitDirs, config.RealPath(dir))
	}
	return f, err
}

// inRoot returns the path in root for one that checkPath has accepted.
func (f *files) inRoot(name string) string { return strings.TrimPrefix(name, f.prefix) }

// checkPath fails for a path that must never be written. An agent has chosen it.
func (f *files) checkPath(name string) error {
	isInGitDir := func(dir string) bool { return config.Contains(dir, filepath.Join(f.top, name)) }
	switch {
	case !strings.HasPrefix(name, f.prefix) || path.Clean(name) != name || !filepath.IsLocal(f.inRoot(name)):
		return fmt.Errorf("nothing was changed, since %q lies outside the folder", name)
	case namesGitFolder(name) || slices.ContainsFunc(f.gitDirs, isInGitDir):
		return fmt.Errorf("nothing was changed, since %q lies in a folder of git's own", name)
	}
	return nil
}

// namesGitFolder reports whether some file system takes a part of a path for .git. macOS ignores letter case and some invisible
// characters. Windows ignores dots and spaces at the end, has streams and short names, and also splits at a backslash.
func namesGitFolder(name string) bool {
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	for part := range strings.FieldsFuncSeq(visible, func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.TrimRight(part, ". ")
		if strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") {
			return true
		}
	}
	return false
}

// find returns what is at a path. It returns nil if that is nothing, or if the way there is not all folders.
func (f *files) find(name string) (fs.FileInfo, error) {
	reached, info, err := f.walk(f.inRoot(name))
	if err != nil || reached != f.inRoot(name) {
		return nil, err
	}
	return info, nil
}

// walk follows a path in root for as long as it leads through folders. It returns where it has stopped, and what is there, or nil.
func (f *files) walk(name string) (reached string, info fs.FileInfo, err error) {
	reached = "."
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parent := reached
		reached = path.Join(parent, part)
		info, err = f.root.Lstat(reached)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return reached, nil, nil
		case err != nil:
			return "", nil, err
		case !f.rights.MayRead(info):
			return "", nil, fmt.Errorf("%q: %w", reached, fs.ErrPermission)
		case i == len(parts)-1 && !info.IsDir() && f.hasOtherCase(parent, part):
			return reached, nil, nil
		case !info.IsDir():
			return reached, info, nil
		}
	}
	return reached, info, nil
}

// hasOtherCase reports whether a disk that ignores letter case has a name only in another spelling. A rename from one to the
// other would otherwise seem to be half done, and the file would be deleted.
func (f *files) hasOtherCase(dir, name string) bool {
	names, isKnown := f.listings[dir]
	if !isKnown {
		entries, _ := fs.ReadDir(f.root.FS(), dir) // Without a listing, the name is taken as it is.
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		f.listings[dir] = names
	}
	_, isExact := slices.BinarySearch(names, name)
	return !isExact && slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// isFreeWithout reports whether a file could be created at a path once the deleted paths are gone.
func (f *files) isFreeWithout(name string, deleted map[string]bool) (bool, error) {
	reached, info, err := f.walk(f.inRoot(name))
	switch {
	case err != nil || info == nil:
		return true, err
	case !info.IsDir():
		return deleted[f.prefix+reached], nil
	}
	return f.holdsOnly(reached, func(inner string) bool { return deleted[f.prefix+inner] })
}

// holdsOnly reports whether all that a folder in root holds, apart from folders, is among some paths.
func (f *files) holdsOnly(dir string, isAmong func(name string) bool) (bool, error) {
	holdsOthers := false
	err := fs.WalkDir(f.root.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !isAmong(name) {
			holdsOthers = true
			return fs.SkipAll
		}
		return err
	})
	return !holdsOthers, err
}
