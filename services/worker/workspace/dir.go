package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// Dir is one conversation's directory on this disk. An agent may write inside Home and Work but not in the directory
// itself, so it cannot replace either with a link.
//
// With a sandbox container, those folders are the same for all conversations, and hold this one's files only while it is the
// sandbox's resident. Only Remove, Usage and the directory's own records may be used at other times.
type Dir struct {
	// Name is the same on every worker.
	Name string
	Path string
	// pod is nil without a sandbox container.
	pod *container.Pod
}

// folder returns the path of one of the directory's folders, which shared gives for a sandbox container.
func (d Dir) folder(name string, shared func(container.Folders) string) string {
	if d.pod != nil {
		return shared(d.pod.Folders)
	}
	return filepath.Join(d.Path, name)
}

// Home holds the CLI's state, with the transcript.
func (d Dir) Home() string { return d.folder("home", container.Folders.Home) }

// Work is the private workspace.
func (d Dir) Work() string { return d.folder("work", container.Folders.Work) }

// History holds hard links to the git packs that the repositories in Work borrow their history from. An agent may only read it.
func (d Dir) History() string { return d.folder("history", container.Folders.History) }

// ForCLI returns the directories that a CLI uses.
func (d Dir) ForCLI() launcher.Dirs {
	return launcher.Dirs{Home: d.Home(), Work: d.Work(), History: d.History()}
}

// place returns where the repository at a path of the workspace is checked out.
func (d Dir) place(mountPath string) git.Place {
	return git.Place{Work: filepath.Join(d.Work(), mountPath), History: filepath.Join(d.History(), mountPath)}
}

// shadow holds the worker's own git index and objects for the files that the conversation works on.
func (d Dir) shadow() string { return d.folder("shadow", container.Folders.Shadow) }

// Create makes what is missing of the directory.
func (d Dir) Create() error { return d.ForCLI().Create() }

// createEmpty is Create, and also deletes the files and the history that an earlier try may have left.
func (d Dir) createEmpty() error {
	return errors.Join(d.Create(), emptyDir(d.Work()), emptyDir(d.History()))
}

// Remove deletes the directory and everything in it.
func (d Dir) Remove() error {
	if d.pod != nil {
		return d.pod.Sandbox.Remove(d.Path)
	}
	return disk.RemoveAll(d.Path)
}

// allowSetup lets set-up commands write the workspace. It may move the files, and so comes before they are stamped.
func (d Dir) allowSetup(ctx context.Context) error {
	if d.pod == nil {
		return nil
	}
	return d.pod.Sandbox.SetReadOnly(ctx, false)
}

// Touch marks the directory as just used. The Trimmer deletes those first that were used longest ago.
func (d Dir) Touch() { _ = os.Chtimes(d.Path, time.Time{}, time.Now()) }

// Label names the conversation that a directory belongs to, so that the directory can be deleted once that is gone.
type Label struct {
	StoreID      string      `json:"storeId"`
	Conversation job.Address `json:"context"`
}

func (d Dir) labelFile() string { return filepath.Join(d.Path, "label.json") }

// Label reads the directory's label. The directories of spares and probes have none.
func (d Dir) Label() (Label, bool) {
	encoded, err := os.ReadFile(d.labelFile())
	if err != nil {
		return Label{}, false
	}
	var label Label
	if err := json.Unmarshal(encoded, &label); err != nil {
		return Label{}, false
	}
	return label, true
}

// SetLabel labels the directory, unless it has a label already.
func (d Dir) SetLabel(label Label) error {
	if _, labelled := d.Label(); labelled {
		return nil
	}
	encoded, err := json.Marshal(label)
	if err != nil {
		return err
	}
	return os.WriteFile(d.labelFile(), encoded, 0o600)
}

func (d Dir) revisionFile() string { return filepath.Join(d.Path, "revision") }

// SaveRevision writes down which checkpoint the directory matches, before the worker forgets that. A later restore of
// the same checkpoint then keeps the folders that are never stored, such as node_modules.
func (d Dir) SaveRevision(revision string) {
	_ = os.WriteFile(d.revisionFile(), []byte(revision), 0o600) // Without the file, the directory counts as stale.
}

// TakeRevision returns what SaveRevision wrote, or "". It deletes the record, since the directory is about to change.
func (d Dir) TakeRevision() string {
	revision, _ := os.ReadFile(d.revisionFile())
	if err := os.Remove(d.revisionFile()); err != nil {
		return ""
	}
	return string(revision)
}

// removeRecords deletes what ties the directory to a conversation.
func (d Dir) removeRecords() error {
	return errors.Join(os.RemoveAll(d.labelFile()), os.RemoveAll(d.revisionFile()))
}

// emptyDir deletes all that is in a folder. It keeps the folder itself, since a sandbox is bound to that very one.
func emptyDir(dir string) error {
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, disk.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

func isEmptyDir(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}
