package repo

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// MaxSources bounds the repositories in one workspace.
	MaxSources     = 10
	maxFolderBytes = 200
)

// folderName matches the names that mean the same on every file system, unless they end in a dot or a space, which Windows drops.
var folderName = regexp.MustCompile(`^[\pL\pN_.@+][\pL\pN_.@+ -]*$`)

// SideBySide checks the repositories of a `repos` argument, and returns them with a folder for each.
// A folder defaults to the repository's name.
func SideBySide(given []job.Source) ([]job.Source, error) {
	if len(given) > MaxSources {
		return nil, fmt.Errorf("repos has %d entries, and the limit is %d", len(given), MaxSources)
	}
	var placed []job.Source
	for i, source := range given {
		source, err := place(source, placed)
		if err != nil {
			return nil, fmt.Errorf("repos, entry %d: %w", i+1, err)
		}
		placed = append(placed, source)
	}
	return placed, nil
}

// place checks one repository, and that its folder fits beside those of the others.
func place(source job.Source, others []job.Source) (job.Source, error) {
	source.Repo = WithoutUser(strings.TrimSpace(source.Repo))
	source.Ref = strings.TrimSpace(source.Ref)
	source.Path = strings.TrimSpace(source.Path)
	if source.Repo == "" {
		return source, errors.New("url is missing")
	}
	address, err := Parse(source.Repo)
	if err != nil {
		return source, err
	}
	if err := CheckRef("ref", source.Ref); err != nil {
		return source, err
	}
	if source.Path == "" {
		source.Path = address.name()
	}
	source.Path = tidyFolder(source.Path)
	if err := checkFolder(source.Path); err != nil {
		return source, err
	}
	for _, other := range others {
		if err := checkApart(source.Path, other.Path); err != nil {
			return source, err
		}
	}
	return source, nil
}

// name returns the folder that `git clone` would choose.
func (a Address) name() string {
	if len(a.segments) == 0 {
		host, _, _ := strings.Cut(a.Host, ":")
		return host
	}
	return a.segments[len(a.segments)-1]
}

// tidyFolder drops what people put around a folder's name without meaning anything by it.
func tidyFolder(folder string) string {
	if trimmed := strings.TrimRight(strings.TrimPrefix(folder, "./"), "/"); trimmed != "" {
		return trimmed
	}
	return folder
}

func checkFolder(folder string) error {
	names := strings.Split(folder, "/")
	isGitDir := func(name string) bool { return strings.EqualFold(name, ".git") }
	isOdd := func(name string) bool { return !folderName.MatchString(name) || strings.TrimRight(name, ". ") != name }
	switch {
	case len(folder) > maxFolderBytes:
		return fmt.Errorf("its path has %d bytes, and the limit is %d: give a shorter one", len(folder), maxFolderBytes)
	case path.Clean(folder) == ".":
		return fmt.Errorf("the path %q is the workspace's top: give a folder, or use repo for one repository", folder)
	case path.IsAbs(folder):
		return fmt.Errorf("the path %q is absolute: give one from the workspace's top", folder)
	case slices.Contains(names, ".."):
		return fmt.Errorf("the path %q has .. in it: give a folder inside the workspace", folder)
	case slices.ContainsFunc(names, isGitDir):
		return fmt.Errorf("the path %q has .git in it, which is git's own folder: give another", folder)
	case slices.ContainsFunc(names, isOdd):
		return fmt.Errorf("the path %q cannot be a folder everywhere: use letters, digits and . _ - @ +, with / between names", folder)
	}
	return nil
}

// checkApart refuses two folders that would share files on some file system.
func checkApart(folder, other string) error {
	names := strings.Split(folder, "/")
	otherNames := strings.Split(other, "/")
	for i := range min(len(names), len(otherNames)) {
		if !strings.EqualFold(names[i], otherNames[i]) {
			return nil
		}
		if names[i] != otherNames[i] {
			return fmt.Errorf("the paths %q and %q differ only in letter case at %q: give another path", other, folder, names[i])
		}
	}
	if folder == other {
		return fmt.Errorf("an earlier entry has the path %q too: give one of them another path", folder)
	}
	return fmt.Errorf("of the paths %q and %q, one lies inside the other: give paths that lie side by side", other, folder)
}

// Repeats reports whether a call names just the repositories that a workspace has, in any order. It may leave their refs out.
func Repeats(requested, current []job.Source) bool {
	isNew := func(source job.Source) bool {
		return !slices.ContainsFunc(current, func(known job.Source) bool {
			return source.Path == known.Path && Same(source.Repo, known.Repo) && (source.Ref == "" || source.Ref == known.Ref)
		})
	}
	return len(requested) == len(current) && !slices.ContainsFunc(requested, isNew)
}

// Named returns the sources that have this folder or this address.
func Named(name string, sources []job.Source) []job.Source {
	return slices.DeleteFunc(slices.Clone(sources), func(source job.Source) bool {
		return source.Path != tidyFolder(name) && !Same(name, source.Repo)
	})
}
