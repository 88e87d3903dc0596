package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// View is the file system as a sandbox's commands see it. It is the machine's, read-only, with these exceptions.
// All paths are real ones. Where paths lie in each other, the deeper one wins. One that does not exist is ignored.
type View struct {
	// Write can be changed. Only there can a command connect to a Unix socket.
	Write []string `json:"write"`
	// Read shows a path that lies in a hidden folder or in a layer.
	Read []string `json:"read"`
	// Hide cannot be opened.
	Hide []string `json:"hide"`
	// Replace has other contents for some files.
	Replace map[string]string `json:"replace"`
	// Freeze are folders that keep the entries that they had at the start. The kernel takes a mount away when a program outside
	// replaces the file below it, so a file that is hidden or replaced stays so only in such a folder.
	Freeze []string `json:"freeze"`
	Layers []Layer  `json:"layers"`

	// Protect stays read-only inside a writable folder.
	Protect []Protected `json:"protect"`
	// Forbid must not come to exist. Mounts cannot see to that, so such a file is deleted as it appears.
	Forbid []string `json:"forbid"`
	// Pin cannot be moved or deleted. It has the folders and links on the way to what is protected or hidden.
	Pin []string `json:"pin"`
}

// Layer lets commands change a folder of the user's without touching it. They see what it holds, and their changes go elsewhere.
// Where the system cannot do that, they get an empty folder of their own instead, in the way that Variable or Cover says.
type Layer struct {
	Path string `json:"path"`
	// Store is the folder that keeps the changes. Only one sandbox at a time may use it.
	Store string `json:"store"`
	// Variable, if set, is pointed at that empty folder.
	Variable string `json:"variable,omitempty"`
	// Cover puts that folder in the place of Path.
	Cover bool `json:"cover,omitempty"`
}

// Protected is a path that commands must not change. If it is missing, an empty one stands there for as long as the sandbox lasts.
type Protected struct {
	Path  string `json:"path"`
	IsDir bool   `json:"isDir,omitempty"`
	// Mask shows a file of settings without its credentials.
	Mask bool `json:"mask,omitempty"`
}

// Refusal is something that a sandbox has kept a command from doing.
type Refusal struct {
	Action Action `json:"action"`
	// Subject is a path, or for Reach a host with or without its port.
	Subject string `json:"subject"`
	// IsFinal says that no setting would allow it.
	IsFinal bool `json:"isFinal,omitempty"`
}

// Action is what was refused.
type Action string

// The actions.
const (
	Read    Action = "read"
	Write   Action = "write"
	Connect Action = "connect to"
	Reach   Action = "reach"
)

// Grantable returns the path itself, or else the nearest folder above it that exists. A View can grant nothing else.
func Grantable(path string) string {
	for {
		if _, err := os.Lstat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// Advice returns a sentence for the agent and for the caller. It names the setting that would allow the action and little else.
// home is the user's.
func (r Refusal) Advice(permission job.Permission, home string) string {
	refused := fmt.Sprintf("The sandbox does not let the agent %s %s", r.Action, r.Subject)
	setting := "SHIM_WRITE_PATHS"
	switch {
	case r.IsFinal:
		return refused + ", and only the permission full does."
	case r.Action == Read:
		setting = "SHIM_READ_PATHS"
	case permission == job.Read:
		return refused + ", since the turn's permission is read."
	case r.Action == Reach:
		setting = "SHIM_NETWORK_ALLOW"
	}
	granted := r.Subject
	if r.Action == Write {
		granted = Grantable(r.Subject)
	}
	if granted != r.Subject && config.Contains(granted, home) { // That would grant far too much.
		name, _, _ := strings.Cut(strings.TrimPrefix(r.Subject[len(granted):], "/"), "/")
		return fmt.Sprintf("%s. To allow that, the user can create %s and name it in %s.", refused, filepath.Join(granted, name), setting)
	}
	return fmt.Sprintf("%s. To allow that, the user can set %s=%s.", refused, setting, granted)
}
