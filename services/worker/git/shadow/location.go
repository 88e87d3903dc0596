package shadow

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// ErrNoRepository means that a folder lies in no git repository.
var ErrNoRepository = errors.New("it is not in a git repository")

// Location says which folder a Shadow looks at, and from where.
type Location struct {
	// Dir is the folder, and State one of ours that is made anew.
	Dir, State string
	// KeepsObjects leaves the objects in State that an earlier shadow of the same folder has stored.
	KeepsObjects bool
	// Within, if set, is a folder above Dir that nothing outside of is read.
	Within string
	// History, if set, holds packs that the repositories in Dir borrow. It is read although it lies outside Within.
	History string
	// Confine says that the kernel is to hold git to that.
	Confine bool
	// Container, if set, does so by running git where it can read no more, and write only State.
	Container process.Host
	// HomeEnv has HOME, and XDG_CONFIG_HOME if that is set, as the agent's own git gets them.
	HomeEnv map[string]string
	// Private says that Dir is a private workspace.
	Private bool
	// Copy says that it began as a copy of a folder of the user's. History then has a folder for each repository that it had.
	// Their files count as the workspace's own, since a submodule's commit could not be applied to the original.
	Copy bool
	// Mounts are the repositories that a private workspace began with. Only their paths, addresses and commits count.
	// A commit stands in for the index of a repository that the agent has deleted.
	Mounts []job.Mount
	// LeaveOut names the folders that count as ignored where there is neither a repository nor a commit.
	LeaveOut []string
}

// FindTop returns the top of the work tree that holds the folder.
func (l Location) FindTop() (string, error) {
	for dir := l.Dir; ; dir = filepath.Dir(dir) {
		if isTop(dir) {
			return dir, nil
		}
		if dir == l.Within || dir == filepath.Dir(dir) {
			return "", ErrNoRepository
		}
	}
}

func (l Location) canBeRebuilt(folder string) bool { return slices.Contains(l.LeaveOut, folder) }

// isTop reports whether a folder is the top of a work tree.
func isTop(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	// Codex's sandbox has an empty .git there while a command runs.
	return err == nil && (!info.IsDir() || agent.Exists(filepath.Join(dir, ".git", "HEAD")))
}

// CommonDir returns the folder that holds, or would hold, the config of a work tree's repository.
func CommonDir(top string) string {
	_, common := Location{}.findGitDirs(top)
	return common
}

// findGitDirs follows the pointers of a submodule or a linked work tree, as in gitrepository-layout(5).
func (l Location) findGitDirs(top string) (own, common string) {
	follow := func(from string, pointer []byte) string {
		to := filepath.FromSlash(strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir:")))
		if filepath.IsAbs(to) {
			return to
		}
		return filepath.Join(from, to)
	}
	own = filepath.Join(top, ".git")
	if pointer := l.read(top, ".git"); len(pointer) > 0 {
		own = follow(top, pointer)
	}
	return own, follow(own, l.read(own, "commondir"))
}

// read returns one of git's files, or nothing if that is missing or out of bounds.
func (l Location) read(dir, name string) []byte {
	within := cmp.Or(l.Within, filepath.VolumeName(dir)+string(filepath.Separator))
	root, err := os.OpenRoot(within)
	if err != nil {
		return nil
	}
	defer root.Close()
	relative, _ := filepath.Rel(within, config.RealPath(filepath.Join(dir, name)))
	content, _ := agent.ReadRegular(root, relative, 1<<30)
	return content
}
