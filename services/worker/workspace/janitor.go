package workspace

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	janitorInterval = 10 * time.Minute
	// fileClockLag is how far the times of files may be behind the clock.
	fileClockLag = 50 * time.Millisecond
)

// Conversations reads conversations' records, as *broker.Broker does.
type Conversations interface {
	Conversation(ctx context.Context, address job.Address) (*job.Conversation, error)
}

// Evictor knows which directories are in use.
type Evictor interface {
	// EvictIf deletes a directory that nobody is using, if allowed says so, and reports whether it did.
	// No job can take the directory while allowed runs.
	EvictIf(dir Dir, allowed func() bool) bool
}

// Janitor deletes the directories that nothing will use again. These belong to conversations that were reset or moved
// to another worker while this one was not listening, or a crash has left them.
type Janitor struct {
	WorkerDir *WorkerDir
	// StoreID identifies the store that Conversations reads.
	StoreID       string
	Conversations Conversations
	Evictor       Evictor
}

// Run sweeps at once and then at intervals, until ctx ends.
func (j Janitor) Run(ctx context.Context) {
	every(ctx, janitorInterval, j.sweep)
}

func (j Janitor) sweep(ctx context.Context) {
	dirs, err := j.WorkerDir.Dirs()
	if err != nil {
		slog.WarnContext(ctx, "cannot list the conversations' folders", "error", err)
	}
	for _, dir := range dirs {
		if j.isAbandoned(ctx, dir) {
			// It is checked again once no job can take it, since a turn may have just ended.
			j.Evictor.EvictIf(dir, func() bool { return j.isAbandoned(ctx, dir) })
		}
	}
}

func (j Janitor) isAbandoned(ctx context.Context, dir Dir) bool {
	label, labelled := dir.Label()
	if !labelled {
		return j.isOld(dir)
	}
	if label.StoreID != j.StoreID {
		return false // It belongs to another store, which may come back.
	}
	conversation, err := j.Conversations.Conversation(ctx, label.Conversation)
	if err != nil {
		return errors.Is(err, broker.ErrNotFound)
	}
	return conversation.Workspace.Folder != dir.Name || conversation.LastWorker != j.WorkerDir.ID
}

// isOld reports whether a directory without a label is left over. A young one may belong to a running probe, unless it is
// from before the worker started. The Evictor protects those of spares and prepared workspaces.
func (j Janitor) isOld(dir Dir) bool {
	info, err := os.Stat(dir.Path)
	if err != nil {
		return false
	}
	return time.Since(info.ModTime()) > janitorInterval/2 || info.ModTime().Before(j.WorkerDir.lockedAt.Add(-fileClockLag))
}

// every calls pass at once and then after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, pass func(context.Context)) {
	for ctx.Err() == nil {
		pass(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}
