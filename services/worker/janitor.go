package worker

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const janitorInterval = 10 * time.Minute

// evict closes a resident that was acquired, deletes its folder and releases it.
func (w *Worker) evict(r *resident) {
	r.close()
	if err := r.folder.Remove(); err != nil {
		slog.Warn("cannot delete a context's folder", "error", err)
	}
	r.revision = ""
	w.pool.release(r)
}

// dropFolder clears away a context that has been deleted.
func (w *Worker) dropFolder(ctx context.Context, name string) {
	if folder, err := w.seat.Folder(name); err == nil {
		if r, err := w.pool.acquire(ctx, folder); err == nil {
			w.evict(r)
		}
	}
}

// clearFolders deletes the folders that nothing will use again, until ctx ends: those of
// contexts that were reset or moved on while we were not listening, and what a crash left.
func (w *Worker) clearFolders(ctx context.Context) {
	every(ctx, janitorInterval, func() {
		folders, err := w.seat.Folders()
		if err != nil {
			slog.WarnContext(ctx, "cannot list the contexts' folders", "error", err)
		}
		for _, folder := range folders {
			if !w.isAbandoned(ctx, folder) {
				continue
			}
			// It is looked at again once nobody else can have it, since a turn may have just ended.
			if r, _ := w.pool.tryAcquire(folder); r != nil && w.isAbandoned(ctx, folder) {
				w.evict(r)
			} else if r != nil {
				w.pool.release(r)
			}
		}
	})
}

func (w *Worker) isAbandoned(ctx context.Context, folder workspace.Folder) bool {
	label, labelled := folder.Label()
	if !labelled {
		info, err := os.Stat(folder.Path) // a young one may be a probe's
		return err == nil && time.Since(info.ModTime()) > janitorInterval/2
	}
	if label.StoreID != w.StoreID {
		return false // another store's, which may be back
	}
	conversation, err := w.Broker.Conversation(ctx, label.Context)
	return errors.Is(err, broker.ErrNotFound) ||
		err == nil && (conversation.Workspace.Folder != folder.Name || conversation.LastWorker != w.seat.ID)
}
