package pool

import (
	"context"

	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// Order says which spares a job can use, and how to make more of them.
type Order[P Process] struct {
	Key launcher.Key
	// Files fills the spares' workspaces. It is nil if they stay empty, and then the other fields are not set either.
	Files Files[P]
	// Kind identifies the files. A spare of the same kind can serve the order under any key, once its CLI is restarted.
	Kind string
	// Version is the state in which the job has just found the files' source. It is empty if the job has not looked.
	Version string
	Caller  string
	// Limit, if set, takes the place of SparesConfig.MaxOfKind.
	Limit *int
	// Example, if set, is a directory that has such files now. It shows how large a spare will be before one is made.
	Example *workspace.Dir
}

// Files makes the workspaces of one order. Its methods may be called concurrently, for different entries.
type Files[P Process] interface {
	// Fill creates an entry's workspace or brings it up to date, and returns its version. It closes a CLI that has read
	// what has changed since.
	Fill(ctx context.Context, entry *Entry[P], pace Pace) (version string, err error)
	// Reset undoes all that a job has done in an entry. If it fails, Accepts refuses the entry.
	Reset(ctx context.Context, entry *Entry[P]) error
	// Accepts reports whether the entry has a sound workspace which the order's caller may have. It does no I/O.
	Accepts(entry *Entry[P]) bool
}

// Pace keeps the making of a spare out of the way of jobs.
type Pace struct {
	// Pause is to be called before each costly step. It waits for a lull, unless a job is waiting for the spare.
	Pause func()
	// Awaited closes when a job begins to wait for the spare.
	Awaited <-chan struct{}
}

// spare holds its entry from the pool until a job takes it. Its fields are guarded by the mutex of the Spares.
type spare[P Process] struct {
	entry *Entry[P]
	kind  string
	// key is that of its CLI, or of the one that is to be started.
	key     launcher.Key
	version string
	// usedBy is the caller whose job has worked in it, if any. No other caller ever gets it.
	usedBy string
	// needsReset says that it is still as that job left it.
	needsReset bool
	// work is set while the entry is being worked on in the background.
	work *work
}

// delay ranks spares by how long they would keep a job waiting.
type delay int

const (
	noDelay delay = iota
	forCatchingUp
	forStartingCLI
	forResetting
	forBackgroundWork
)

func (s *spare[P]) delayFor(order Order[P], version string) delay {
	switch {
	case s.work != nil:
		return forBackgroundWork
	case s.needsReset:
		return forResetting
	case !s.entry.Serves(order.Key):
		return forStartingCLI
	case s.version != version:
		return forCatchingUp
	}
	return noDelay
}

// suits reports whether the spare may be given to an order. Of one that is being worked on, that is certain only afterwards.
func (s *spare[P]) suits(order Order[P]) bool {
	switch {
	case s.kind != order.Kind || s.key.Launcher != order.Key.Launcher:
		return false
	case order.Files == nil:
		return s.key == order.Key && (s.work != nil || s.entry.Serves(s.key))
	case s.usedBy != "" && s.usedBy != order.Caller:
		return false
	}
	return s.work != nil || s.needsReset || order.Files.Accepts(s.entry)
}

// hasFreshCLI reports whether the spare's CLI is as good as one that started now.
func (s *spare[P]) hasFreshCLI() bool { return s.entry.Serves(s.key) && s.entry.CLI.Fresh() }
