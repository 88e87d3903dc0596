package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// maxHomeBytes bounds what is stored of HOME. Past it, the largest folders and files are left out.
const maxHomeBytes = 32 << 20

// storedHomePaths are the hidden paths in HOME that are stored. It is an allow-list, since the others may hold a login.
func storedHomePaths() []string {
	return []string{
		".bash_aliases", ".bash_profile", ".bashrc", ".profile", ".zshenv", ".zshrc",
		".gitconfig", ".gitattributes", ".gitignore", ".gitignore_global", ".config/git",
		".local/bin", ".local/lib", ".cargo/bin",
	}
}

// cachePaths are neither stored nor worth a word to the agent, since they come back by themselves.
func cachePaths() []string {
	return []string{".cache", ".npm", ".local/state", ".cargo/registry", ".cargo/git", ".config/go", "go/pkg", "Library"}
}

// gitCredentialsPath is the one login among the stored paths.
const gitCredentialsPath = ".config/git/credentials"

// home is the small things that an agent's commands keep in a HOME of the conversation's own. A nil home keeps nothing.
type home struct {
	tree *snapshot.Tree
	// stateDir is the folder at the top in which the CLI keeps its state, its login and our settings for it.
	stateDir string
	// foreign says that the CLI may keep those anywhere else too.
	foreign bool
}

// newHome returns nil if the agent's commands use the user's own HOME.
func newHome(dir Dir, key launcher.Key, blobs blob.Store, owner string) *home {
	about := key.Launcher.Agent
	if key.Launcher.Settings.Isolation != config.IsolateContext && !about.Foreign {
		return nil
	}
	h := &home{foreign: about.Foreign}
	h.stateDir, _, _ = strings.Cut(about.TranscriptDir, "/")
	if about.Foreign {
		h.stateDir = about.TranscriptDir // It may lie beside other programs' files, as in .local/share.
	}
	h.tree = &snapshot.Tree{
		Blobs:    blobs,
		Owner:    owner,
		Anchor:   dir.Home(),
		Dir:      ".",
		LeaveOut: key.Launcher.Settings.LeaveOut,
		Skip:     func(name string, isDir bool) bool { return !h.isStored(name, isDir) },
		MaxBytes: maxHomeBytes,
	}
	return h
}

// isStored reports whether a path is stored, or is a folder that leads to one that is.
func (h *home) isStored(name string, isDir bool) bool {
	switch {
	case h.isManaged(name), name == gitCredentialsPath:
		return false
	case isWithinAny(name, storedHomePaths()):
		return true
	case isDir && slices.ContainsFunc(storedHomePaths(), func(inner string) bool { return isWithin(inner, name) }):
		return true
	case h.foreign:
		return isWithin(name, "bin")
	}
	return !strings.HasPrefix(name, ".")
}

// isManaged reports whether a path is the CLI's, an attachment, a cache, or our git config as we wrote it.
func (h *home) isManaged(name string) bool {
	if name == launcher.GitConfigFile {
		return h.hasOurGitConfig()
	}
	return isWithin(name, h.stateDir) || isWithin(name, agent.DefaultAttachmentsDir) || isWithinAny(name, cachePaths())
}

func (h *home) hasOurGitConfig() bool {
	root, err := os.OpenRoot(h.tree.Anchor)
	if err != nil {
		return false
	}
	defer root.Close()
	content, _ := agent.ReadRegular(root, launcher.GitConfigFile, int64(len(launcher.GitConfig))+1)
	return string(content) == launcher.GitConfig
}

// restore brings HOME to a chain. With keepOthers, what the chain lacks stays, and counts as a set-up's output,
// which is not stored while it is untouched.
func (h *home) restore(ctx context.Context, chain job.Chain, keepOthers bool) error {
	if h == nil {
		return nil
	}
	return h.tree.Restore(ctx, snapshot.Layers{Chain: chain}, keepOthers)
}

// save stores what has changed, and returns the checkpoint with it. With an error, it returns the checkpoint unchanged.
func (h *home) save(ctx context.Context, checkpoint job.Checkpoint) (Saved, error) {
	// Nothing here counts as tracked, so that whatever does not fit is left out.
	scan, err := h.tree.Scan(ctx, func(string) bool { return false })
	if err != nil {
		return Saved{Checkpoint: checkpoint}, err
	}
	defer scan.Close()
	stored, err := scan.Save(ctx, snapshot.Layers{Chain: checkpoint.Home})
	if err != nil {
		return Saved{Checkpoint: checkpoint}, err
	}
	checkpoint.Home = stored.Chain
	checkpoint.HomeLeftOut = firstN(slices.Concat(missedPaths(scan), h.unstoredPaths()), maxLeftOut)
	return Saved{Checkpoint: checkpoint, Bytes: stored.Bytes}, nil
}

// unstoredPaths lists what the agent's commands may have made in HOME, and is never stored.
func (h *home) unstoredPaths() []string {
	root, err := os.OpenRoot(h.tree.Anchor)
	if err != nil {
		return nil
	}
	defer root.Close()
	var unstored []string
	// The last three hold a folder for each program.
	holders := []string{".", ".config", ".local", ".local/share"}
	for _, holder := range holders {
		for _, name := range namesIn(root, holder) {
			name = path.Join(holder, name)
			if !slices.Contains(holders, name) && !h.isManaged(name) && !h.isStored(name, true) {
				unstored = append(unstored, name)
			}
		}
	}
	return unstored
}

// namesIn returns the first names in a folder in order, or none if it is no folder.
func namesIn(root *os.Root, dir string) []string {
	const maxNames = 1000
	if info, err := root.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	listing, err := root.Open(filepath.FromSlash(dir))
	if err != nil {
		return nil
	}
	defer listing.Close()
	names, _ := listing.Readdirnames(maxNames) // An empty folder is an error here.
	slices.Sort(names)
	return names
}

// isWithin reports whether a path with slashes is dir, or lies below it.
func isWithin(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func isWithinAny(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isWithin(name, dir) })
}

// SaveHome stores the small things in HOME, where that is the conversation's own. It may run beside Watch.Save.
// Its result is valid also with an error.
func (w *Workspace) SaveHome(ctx context.Context, checkpoint job.Checkpoint) (Saved, error) {
	if w.home == nil {
		return Saved{Checkpoint: checkpoint}, nil
	}
	return w.home.save(ctx, checkpoint)
}
