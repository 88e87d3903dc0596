package archive

import (
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// These are paths in a repository's git folder.
const (
	// alternatesFile names the history that the repository borrows from its worker.
	alternatesFile = "objects/info/alternates"
	packsDir       = "objects/pack"
	packedRefsFile = "packed-refs"
	shallowFile    = "shallow"
	// standaloneDir has the last three again, as they would be in a repository without that history.
	standaloneDir = "standalone"
	stashLog      = "logs/refs/stash"
)

// needHistory are the paths in a git folder that may name commits of the borrowed history. The standalone folder has the refs that do not.
var needHistory = []string{
	packedRefsFile, shallowFile, "refs/remotes", "refs/tags", "logs", "objects/info/commit-graph", "objects/info/commit-graphs",
}

const (
	// Only a workspace that was filled on purpose has more repositories, or longer alternates. The rest are exported as they are.
	maxRepositories    = 1000
	maxAlternatesBytes = 8 << 10
)

// IsBookkeeping reports whether a path, in a workspace with bases, is one that agentshim keeps in a git folder for itself.
func IsBookkeeping(name string) bool {
	_, inGitDir := splitAtGitDir(name)
	return inGitDir == alternatesFile || isWithin(inGitDir, standaloneDir)
}

// splitAtGitDir splits a path after its last ".git". Both parts are empty if it does not lie in such a folder.
func splitAtGitDir(name string) (gitDir, rest string) {
	const separator = "/.git/"
	at := strings.LastIndex("/"+name, separator)
	if at < 0 {
		return "", ""
	}
	return name[:at+len(".git")], name[at+len(".git/"):]
}

// isGitDir reports whether a folder is named as git's own. A submodule's goes to .git/modules when it is moved or removed.
func isGitDir(dir string) bool {
	return path.Base(dir) == ".git" || strings.Contains("/"+dir, "/.git/modules/")
}

func isWithin(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// repositories has a workspace's repositories that borrow history, by their git folders.
type repositories map[string]*repository

type repository struct {
	// alternates are the lines of that file.
	alternates []string
	// isStandalone is false if the worker could not read the repository, which may then lack objects.
	isStandalone bool
}

func findRepositories(ctx context.Context, blobs blob.Store, workspace snapshot.Layers) (repositories, error) {
	found := repositories{}
	err := snapshot.Walk(ctx, blobs, workspace, func(file *snapshot.File) (err error) {
		gitDir, isAlternates := strings.CutSuffix(file.Path, "/"+alternatesFile)
		gitDir, isStandalone := strings.CutSuffix(gitDir, "/"+standaloneDir+"/"+packedRefsFile)
		isMark := (isAlternates || isStandalone) && isGitDir(gitDir)
		if !isMark || !file.Mode.IsRegular() || (found[gitDir] == nil && len(found) == maxRepositories) {
			return nil
		}
		if found[gitDir] == nil {
			found[gitDir] = &repository{}
		}
		if isAlternates {
			found[gitDir].alternates, err = readLines(file)
		} else {
			found[gitDir].isStandalone = true
		}
		return err
	})
	return found, err
}

func readLines(file *snapshot.File) ([]string, error) {
	content := file.Open()
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, maxAlternatesBytes))
	return strings.Split(string(text), "\n"), err
}

// exportedPath returns the path that a stored file has in the export, if it has one.
func (all repositories) exportedPath(file *snapshot.File) (string, bool) {
	gitDir := path.Dir(file.Path)
	for all[gitDir] == nil && gitDir != "." {
		gitDir = path.Dir(gitDir)
	}
	name := strings.TrimPrefix(file.Path, gitDir+"/")
	r := all[gitDir]
	switch {
	case r == nil:
		return file.Path, true
	case name == alternatesFile:
		return "", false
	case isWithin(packsDir, name):
		// Packs are added below these. If the agent had made one a link, unpacking could write wherever that leads.
		return file.Path, file.Mode.IsDir()
	case isWithin(name, standaloneDir):
		name = strings.TrimPrefix(name, standaloneDir+"/")
		isKnown := name == packedRefsFile || name == shallowFile || path.Dir(name) == packsDir
		return path.Join(gitDir, name), r.isStandalone && isKnown && file.Mode.IsRegular()
	case name == stashLog:
		return file.Path, true
	}
	isReplaced := slices.ContainsFunc(needHistory, func(replaced string) bool { return isWithin(name, replaced) })
	return file.Path, !r.isStandalone || !isReplaced
}

// borrowersOf returns the git folders that borrow from the one that a base has at origin. The agent may have moved or copied it.
func (all repositories) borrowersOf(origin string) []string {
	namesOrigin := func(line string) bool {
		if unquoted, err := strconv.Unquote(line); err == nil {
			line = unquoted
		}
		return strings.HasSuffix(line, "/history/"+origin+"/objects")
	}
	return all.gitDirsWhere(func(r *repository) bool { return slices.ContainsFunc(r.alternates, namesOrigin) })
}

// incomplete returns the git folders of the repositories that may lack objects.
func (all repositories) incomplete() []string {
	return all.gitDirsWhere(func(r *repository) bool { return !r.isStandalone })
}

func (all repositories) gitDirsWhere(matches func(*repository) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(gitDir string) bool { return !matches(all[gitDir]) })
}
