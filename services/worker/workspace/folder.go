package workspace

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// Folder is one context's place on this disk. An agent may write inside Home and Work, but not
// in the folder itself, so it cannot replace either with a link.
type Folder struct{ Name, Path string }

// Home holds the CLI's state, and under the context isolation is its HOME.
func (f Folder) Home() string { return filepath.Join(f.Path, "home") }

// Work is the private workspace.
func (f Folder) Work() string { return filepath.Join(f.Path, "work") }

// Shadow holds our own git index and objects for the folder that the context works in.
func (f Folder) Shadow() string { return filepath.Join(f.Path, "shadow") }

// Create makes what is missing of the folder.
func (f Folder) Create() error {
	return errors.Join(os.MkdirAll(f.Home(), 0o700), os.MkdirAll(f.Work(), 0o700))
}

// Remove deletes the folder with all in it.
func (f Folder) Remove() error { return disk.RemoveAll(f.Path) }

// Label says whose a folder is, so that it can be cleared away when its context has gone.
type Label struct {
	StoreID string      `json:"storeId"`
	Context job.Address `json:"context"`
}

func (f Folder) labelFile() string { return filepath.Join(f.Path, "label.json") }

// SetLabel labels the folder, unless it has a label.
func (f Folder) SetLabel(label Label) error {
	if _, labelled := f.Label(); labelled {
		return nil
	}
	encoded, err := json.Marshal(label)
	if err != nil {
		return err
	}
	return os.WriteFile(f.labelFile(), encoded, 0o600)
}

// Label reads the folder's label. A spare's folder has none.
func (f Folder) Label() (label Label, labelled bool) {
	encoded, err := os.ReadFile(f.labelFile())
	labelled = err == nil && json.Unmarshal(encoded, &label) == nil
	return label, labelled
}

// SetAside notes the revision that the folder stands at, before the worker forgets it.
func (f Folder) SetAside(revision string) {
	_ = os.WriteFile(filepath.Join(f.Path, "revision"), []byte(revision), 0o600) // without it, the folder counts as stale
}

// TakeUp returns what SetAside noted, once: the folder is about to change.
func (f Folder) TakeUp() string {
	file := filepath.Join(f.Path, "revision")
	revision, _ := os.ReadFile(file)
	if os.Remove(file) != nil {
		return ""
	}
	return string(revision)
}

// Touch makes the folder's time of change that of its last use.
func (f Folder) Touch() { _ = os.Chtimes(f.Path, time.Time{}, time.Now()) }
