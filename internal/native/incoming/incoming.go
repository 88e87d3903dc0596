// Package incoming makes a folder that the user can work in from a conversation's export.
//
// An agent has written every file in the export, and the user's git and CLIs run outside any sandbox. So nothing that they
// would obey by themselves arrives as the agent left it: each repository gets a fresh .git with only its history, and the CLIs'
// settings are those of the commit that the conversation began at. What the agent made of them is withheld, beside the folder.
package incoming

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// These are the folders that Receive makes.
const (
	WorkspaceDir  = api.ArchiveWorkspace
	TranscriptDir = api.ArchiveTranscript
	// WithheldDir is only made if it has something, which lies at the same path as it did in the workspace.
	WithheldDir = "withheld"
	// agentsGitDir has each .git of the workspace as the agent left it, at the same path.
	agentsGitDir = "git"
)

// Result says how the workspace differs from what the agent left.
type Result struct {
	// Withheld is sorted by path.
	Withheld []Withheld
	// Notes are sentences for the user. They quote whatever the agent has named.
	Notes []string
}

// Withheld is a file or a link of the workspace that is as the conversation's first commit has it, or missing if that has none.
type Withheld struct {
	Path string `json:"path"`
	// Deleted says that the agent had no such file. Otherwise the agent's lies in WithheldDir.
	Deleted bool `json:"deleted,omitempty"`
}

// Options are what Receive knows beside the export.
type Options struct {
	// Git reads no config.
	Git gitcmd.Runner
	// Starts are the repositories that the conversation began with.
	Starts []api.Start
	// HooksPath is the user's own core.hooksPath. If it is relative, each repository's hooks lie among its files.
	HooksPath string
}

// Receive unpacks the tar file of an export into an empty folder. After an error, that may hold anything, and must be deleted.
func Receive(ctx context.Context, archive io.Reader, dir string, options Options) (Result, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	var notes notes
	files, err := unpack(archive, root, &notes)
	if err != nil {
		return Result{}, err
	}
	repositories, err := renewRepositories(ctx, options.Git, root, files, options.Starts, &notes)
	if err != nil {
		return Result{}, err
	}
	var hooks []string
	if filepath.IsLocal(options.HooksPath) {
		for workTree := range repositories {
			hooks = append(hooks, path.Join(workTree, filepath.ToSlash(options.HooksPath)))
		}
	}
	withheld, err := withholdSettings(ctx, root, files, readOriginals(ctx, repositories, options.Starts), hooks)
	if err != nil {
		return Result{}, err
	}
	repositories.hide(ctx, withheld)
	return Result{Withheld: withheld, Notes: notes.list()}, context.Cause(ctx)
}

// maxNotes bounds what is said of one export, since an agent can cause any number of notes.
const maxNotes = 20

type notes struct {
	first []string
	more  int
}

func (n *notes) addf(format string, args ...any) {
	if len(n.first) == maxNotes {
		n.more++
		return
	}
	n.first = append(n.first, fmt.Sprintf(format, args...))
}

func (n *notes) list() []string {
	if n.more > 0 {
		return append(n.first, fmt.Sprintf("There are %d more such notes.", n.more))
	}
	return n.first
}

// move renames a file or a folder, and makes the folders above its new place.
func move(root *os.Root, from, to string) error {
	return errors.Join(root.MkdirAll(filepath.Dir(to), fs.ModePerm), root.Rename(from, to))
}
