package native

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/internal/native/incoming"
	"github.com/agentshim/agentshim/pkg/api"
)

// What has moved is noted in the data folder's state, where no agent can write, so that it can find its way back.

// sessionRecord ties a native session to the conversation that it came from, or went to. Each gateway has its own.
type sessionRecord struct {
	ContextID string `json:"contextId"`
	// Revision is the conversation's, as of then.
	Revision string `json:"revision"`
	// Directory is set if the conversation works in a folder of the user's, and is that folder's path on its worker.
	Directory string `json:"directory,omitempty"`
}

// folderRecord describes a folder that Open has made.
type folderRecord struct {
	Top      string           `json:"top"`
	Starts   []api.Start      `json:"starts,omitempty"`
	Withheld []withheldRecord `json:"withheld,omitempty"`
}

// hasRepositoryAt reports whether the conversation began with a repository at that real path.
func (r *folderRecord) hasRepositoryAt(workTree string) bool {
	return slices.ContainsFunc(r.Starts, func(start api.Start) bool { return filepath.Join(r.Top, start.Path) == workTree })
}

type withheldRecord struct {
	incoming.Withheld
	// Placed is the fingerprint of what Open left at the path.
	Placed string `json:"placed,omitempty"`
}

// withheldDir returns where the files lie that were withheld from a folder.
func withheldDir(top string) string { return top + ".withheld" }

func (m Machine) recordFile(kind, name string) string {
	digest := sha256.Sum256([]byte(name))
	return filepath.Join(m.Settings.StateDir(), "native", fmt.Sprintf("%s-%x.json", kind, digest[:16]))
}

func (m Machine) sessionFile(id string) string { return m.recordFile("session", m.Settings.URL+" "+id) }

func (m Machine) folderFile(top string) string { return m.recordFile("folder", top) }

// findFolderRecord returns the record of the opened folder that dir is or lies in, or nil.
func (m Machine) findFolderRecord(dir string) (*folderRecord, error) {
	record, err := readRecord[folderRecord](m.folderFile(dir))
	if parent := filepath.Dir(dir); record == nil && err == nil && parent != dir {
		return m.findFolderRecord(parent)
	}
	return record, err
}

// readRecord returns nil if there is no such file.
func readRecord[T any](file string) (*T, error) {
	encoded, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var record T
	if err == nil {
		err = json.Unmarshal(encoded, &record)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read, so delete it: %w", file, err)
	}
	return &record, nil
}

func writeRecord(file string, record any) error {
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// fingerprint returns a text that changes with a file's content or a link's target. It is empty if there is neither.
func fingerprint(path string) string {
	if target, err := os.Readlink(path); err == nil {
		return "link " + target
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return ""
	}
	return fmt.Sprintf("file %x", digest.Sum(nil))
}
