package pool

import (
	"time"

	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// Process is what the pool needs of a running CLI. *launcher.CLI is the real one, and documents the methods.
type Process interface {
	comparable
	Serves(launcher.Key) bool
	Fresh() bool
	Kill()
}

// Entry is what a worker holds of one conversation. Whoever acquires it has it alone, until Release or Evict.
type Entry[P Process] struct {
	Dir workspace.Dir
	// Revision is that of the checkpoint which Workspace and CLI match. If it is empty they match none, and Release
	// forgets them.
	Revision string
	// Workspace is nil until a job has opened the directory.
	Workspace *workspace.Workspace
	// CLI is nil if none is running.
	CLI P

	lastUsed time.Time
	// closed says that the pool has closed the CLI and saved the revision, so that the entry may be forgotten at any time.
	closed bool
}

func (e *Entry[P]) hasCLI() bool {
	var none P
	return e.CLI != none
}

// Serves reports whether the entry has a CLI that can take a turn with that key.
func (e *Entry[P]) Serves(key launcher.Key) bool { return e.hasCLI() && e.CLI.Serves(key) }

// IsAt reports whether the entry matches the checkpoint with that revision.
func (e *Entry[P]) IsAt(revision string) bool { return e.Revision != "" && e.Revision == revision }

// CloseCLI kills the entry's CLI, if it has one, and waits until that is gone.
func (e *Entry[P]) CloseCLI() {
	if e.hasCLI() {
		e.CLI.Kill()
		var none P
		e.CLI = none
	}
}

func (e *Entry[P]) close() {
	e.CloseCLI()
	// Without the revision a new entry does a full restore, and so finds the missing folders again.
	if e.Workspace == nil || len(e.Workspace.Notices()) == 0 {
		e.Dir.SaveRevision(e.Revision)
	}
	e.closed = true
}

func (e *Entry[P]) reopen() {
	if e.closed {
		e.Dir.TakeRevision()
		e.closed = false
	}
}
