package worker

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// cached is a context's folder or a repository's copy, as last measured.
type cached struct {
	used time.Time
	size int64
	// remove reports whether it could.
	remove func() bool
}

// trimDisk deletes what was used longest ago until the rest fits SHIM_DISK_MB and the disk has
// room, until ctx ends. All of it can be had again.
func (w *Worker) trimDisk(ctx context.Context) {
	known := map[string]cached{}
	repos := git.Cache(w.seat.Repos())
	every(ctx, min(w.Settings.Idle.Duration/2, 30*time.Second), func() {
		found := map[string]cached{}
		room := int64(w.Settings.DiskMB) << 20
		measure := func(dir string, remove func() bool) {
			info, err := os.Stat(dir)
			if err != nil {
				return
			}
			found[dir] = known[dir]
			if !found[dir].used.Equal(info.ModTime()) {
				found[dir] = cached{used: info.ModTime(), size: disk.Usage(dir), remove: remove}
			}
			room -= found[dir].size
		}
		folders, _ := w.seat.Folders() // clearFolders reports a failure
		for _, folder := range folders {
			measure(folder.Path, func() bool { return w.evictIfStored(ctx, folder) })
		}
		for _, entry := range repos.Entries() {
			measure(entry, func() bool { return repos.Remove(entry) })
		}
		known = found
		for _, oldest := range slices.SortedFunc(maps.Values(found), func(a, b cached) int { return a.used.Compare(b.used) }) {
			if (room < 0 || w.isFull()) && oldest.remove() {
				room += oldest.size
			}
		}
	})
}

// evictIfStored keeps a folder that is in use, or that holds a turn which is nowhere else.
func (w *Worker) evictIfStored(ctx context.Context, folder workspace.Folder) bool {
	label, labelled := folder.Label()
	if !labelled || label.StoreID != w.StoreID {
		return false
	}
	r, _ := w.pool.tryAcquire(folder)
	if r == nil {
		return false
	}
	if conversation, err := w.Broker.Conversation(ctx, label.Context); err != nil || conversation.Checkpoint.Unsaved || len(conversation.Jobs) > 0 {
		w.pool.release(r)
		return false
	}
	w.evict(r)
	return true
}
