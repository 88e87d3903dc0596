package launcher

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

const (
	// maxListed is five times the entries that Gemini CLI shows its model, since it passes over those that git ignores.
	maxListed = 1000
	// rereadTimeout is longer than a new start would take.
	rereadTimeout = 5 * time.Second
)

// Key returns the key that the CLI was started with.
func (c *CLI) Key() Key { return c.key }

// ReadsCommits reports whether the CLI has read the workspace's branch and recent commits as it started.
func (c *CLI) ReadsCommits() bool {
	_, reads := c.session.(agent.CommitReader)
	return reads
}

// ReadCommitsAgain is for a CLI that ReadsCommits and has taken no turn. After an error, the CLI must be killed.
func (c *CLI) ReadCommitsAgain(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rereadTimeout)
	defer cancel()
	return c.session.(agent.CommitReader).ReadCommitsAgain(ctx)
}

// View describes what a CLI with this key reads of a private workspace as it starts. A CLI that was started ahead is as
// good as a new one for as long as that stays the same, apart from what CLI.ReadsCommits says.
// commits identify what is checked out there.
func (k Key) View(dir string, commits []string) string {
	about := k.Launcher.Agent
	// A trusted repository's hooks and servers may have read any file, and so may a program that we do not know.
	if about.Foreign || k.Trusted {
		return fmt.Sprint(commits)
	}
	folders := append(guidance.Down(dir, filepath.Join(dir, k.Subfolder)), agent.In([]string{dir}, k.Folders()...)...)
	view := fingerprintFiles(instructionFiles(guidance.Source{Within: dir}, folders, about.Instructions))
	if about.ListsFiles {
		view += strings.Join(topPaths(dir, k.Launcher.Settings.LeaveOut), "\x00")
	}
	return view
}

// instructionFiles returns the files in the folders that match the patterns, and those that they import.
// The imported ones need not exist.
func instructionFiles(source guidance.Source, dirs, patterns []string) []string {
	var files []string
	for _, dir := range dirs {
		for _, pattern := range patterns {
			matches, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are well formed.
			files = append(files, agent.In([]string{dir}, matches...)...)
		}
	}
	return append(files, source.Imports(files...)...)
}

// topPaths lists a folder level by level, until it has maxListed paths. It does not enter .git or the folders to leave out.
func topPaths(dir string, leaveOut []string) []string {
	var paths []string
	for folders := []string{"."}; len(folders) > 0 && len(paths) < maxListed; folders = folders[1:] {
		entries, _ := os.ReadDir(filepath.Join(dir, folders[0])) // The CLI cannot read it either.
		for _, entry := range entries {
			name := path.Join(folders[0], entry.Name())
			paths = append(paths, name)
			if entry.IsDir() && entry.Name() != ".git" && !slices.Contains(leaveOut, entry.Name()) {
				folders = append(folders, name)
			}
		}
	}
	return paths
}
