package container

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Folders are those of a data folder that the containers share. Each has the same path in all of them.
type Folders struct{ Data string }

// shared is mounted read-only in the sandbox and the tools container. It holds all other folders but Tools.
func (f Folders) shared() string { return filepath.Join(f.Data, "sandbox") }

// Work is the workspace. It is a writable mount in the sandbox, so an agent cannot replace it with a link.
func (f Folders) Work() string { return filepath.Join(f.shared(), "work") }

// Home is the agent's HOME, and is mounted as Work is.
func (f Folders) Home() string { return filepath.Join(f.shared(), "home") }

// Temp is mounted as Work is, and also as the sandbox's /tmp.
func (f Folders) Temp() string { return filepath.Join(f.shared(), "tmp") }

// History holds git's packs, which the sandbox can only read.
func (f Folders) History() string { return filepath.Join(f.shared(), "history") }

// unusedWork is where the writable mount of Work lies while the workspace is read-only.
func (f Folders) unusedWork() string { return filepath.Join(f.shared(), "unused") }

// Tools is writable in the tools container, and is not mounted in the sandbox.
func (f Folders) Tools() string { return filepath.Join(f.Data, "tools") }

// Shadow holds the index and the objects of the worker's git.
func (f Folders) Shadow() string { return filepath.Join(f.Tools(), "shadow") }

// Probes holds a directory for each probe of the CLI.
func (f Folders) Probes() string { return filepath.Join(f.Tools(), "probes") }

// ofConversation returns the folders that hold one conversation's files. Its own directory keeps them under the same names.
func (f Folders) ofConversation() []string {
	return []string{f.Work(), f.Home(), f.History(), f.Shadow()}
}

const (
	privateMode fs.FileMode = 0o700
	// tempMode is that of any /tmp. Some programs check it.
	tempMode = 0o777 | fs.ModeSticky
)

// Create makes the folders. It must run before they are mounted, or the kubelet makes them with root as their owner.
func (f Folders) Create() error {
	for _, dir := range append(f.ofConversation(), f.Temp(), f.Probes()) {
		if err := os.MkdirAll(dir, privateMode); err != nil {
			return err
		}
	}
	return errors.Join(os.Chmod(f.Temp(), tempMode), os.Chmod(f.Work(), privateMode), os.Chmod(f.Home(), privateMode))
}
