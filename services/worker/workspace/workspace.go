// Package workspace manages the conversations' files on a worker's disk.
//
// A WorkerDir holds a Dir for each conversation. A Workspace fills that directory, and a Watch stores what a turn has changed.
// A workspace is either restored from a checkpoint, or prepared with no conversation in mind and then adopted by a job.
//
// An agent works either in the private workspace inside the Dir, or in a directory of the user's
// that the Policy allows. A private workspace may begin as a copy of such a directory. The Janitor and the Trimmer delete
// directories again.
//
// Nothing here keeps a conversation's checkpoint. Each step takes it as an argument, and returns it if it changes it.
package workspace

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/git/standalone"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

const (
	// maxPathsInNote bounds the paths that a note quotes as examples.
	maxPathsInNote = 5
	// MaxListedPaths bounds a list of changed paths in a record or a prompt.
	MaxListedPaths = 200
)

// Workspace is a conversation's directory, with what is known of how it compares with the stored files.
// It is kept between turns, so that a follow-up has nothing to read again. One job at a time may use it.
type Workspace struct {
	Transcript *Transcript

	dir Dir
	// userDir is the user's directory that the agent works in, or "" for a private workspace.
	userDir string
	// subfolder is where in a private workspace the agent works, with slashes.
	subfolder string
	// copy is nil unless the private workspace is a copy of a user's directory.
	copy *folderCopy
	// files is the private workspace, and is nil if there is a userDir.
	files        *snapshot.Tree
	blobs        blob.Store
	changesOwner string
	// home is nil unless the agent's commands have a HOME of the conversation's own.
	home        *home
	attachments *attachments
	// tracker and standalone are nil until trackerFor and standaloneFor are called.
	tracker    *changes.Tracker
	standalone *standalone.Keeper

	// checkouts are the repositories that this process has checked out here, if any.
	checkouts []checkout
	// unused says that the workspace is prepared, and that no job has had it since.
	unused bool
	setup  setupState
	// setupNotes are for the job that adopts the workspace.
	setupNotes []string
	// notices say what a restore could not bring back, until the agent has been told.
	notices []string
}

// Owners name the owners of the blobs that a workspace stores. A blob is deleted with its owner.
type Owners struct {
	Transcript string
	Files      string
	Changes    string
}

// New returns a workspace that knows nothing of what dir holds.
func New(dir Dir, key launcher.Key, blobs blob.Store, owners Owners) *Workspace {
	w := &Workspace{dir: dir, userDir: key.Directory, subfolder: key.Subfolder, blobs: blobs, changesOwner: owners.Changes}
	if key.Origin != "" {
		w.copy = &folderCopy{}
	}
	w.newHomeTrees(key, owners)
	if w.isPrivate() {
		settings := key.Launcher.Settings
		w.files = &snapshot.Tree{
			Blobs:    blobs,
			Owner:    owners.Files,
			Anchor:   dir.Work(),
			Dir:      ".",
			LeaveOut: settings.LeaveOut,
			MaxBytes: int64(settings.MaxWorkspaceMB) << 20,
		}
	}
	return w
}

// newHomeTrees makes the trees that lie in HOME.
func (w *Workspace) newHomeTrees(key launcher.Key, owners Owners) {
	about := key.Launcher.Agent
	w.home = newHome(w.dir, key, w.blobs, owners.Files)
	w.attachments = newAttachments(w.dir, key, w.blobs, owners.Files)
	w.Transcript = &Transcript{tree: &snapshot.Tree{
		Blobs:  w.blobs,
		Owner:  owners.Transcript,
		Anchor: w.dir.Home(),
		Dir:    about.TranscriptIn(w.Path()),
		Logs:   !about.Foreign,
		Only:   about.TranscriptFiles,
	}}
}

// Assign names the owners for a workspace that was prepared without any.
func (w *Workspace) Assign(owners Owners) {
	w.Transcript.tree.Owner = owners.Transcript
	w.files.Owner = owners.Files
	w.attachments.tree.Owner = owners.Files
	w.changesOwner = owners.Changes
	if w.home != nil {
		w.home.tree.Owner = owners.Files
	}
	if w.tracker != nil {
		w.tracker.Owner = owners.Changes
	}
}

// Path returns the directory that the agent works in.
func (w *Workspace) Path() string { return cmp.Or(w.userDir, filepath.Join(w.dir.Work(), w.subfolder)) }

// EnsureSubfolder gives the CLI a folder to start in, though the agent may have deleted that, or put a link in its place.
func (w *Workspace) EnsureSubfolder() error {
	if w.subfolder == "" {
		return nil
	}
	root, err := os.OpenRoot(w.dir.Work())
	if err != nil {
		return err
	}
	defer root.Close()
	return disk.MakeFolder(root, w.subfolder)
}

func (w *Workspace) isPrivate() bool { return w.userDir == "" }

// forgetTracker has the next use of git begin with a new shadow.
func (w *Workspace) forgetTracker() {
	w.tracker = nil
	w.standalone = nil
}

// restartTracker has the tracker, if there is one, go on from another checkpoint. Its shadow keeps what git has read.
func (w *Workspace) restartTracker(checkpoint job.Checkpoint) {
	if w.tracker == nil {
		return
	}
	view := w.tracker.Shadow
	view.SetMounts(checkpoint.Bases)
	w.tracker = &changes.Tracker{Shadow: view, Blobs: w.blobs, Owner: w.changesOwner, Private: true, Chain: checkpoint.Changes}
}

// firstN returns at most n items from the start of a list.
func firstN[T any](items []T, n int) []T { return items[:min(len(items), n)] }
