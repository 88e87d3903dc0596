package workspace

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// Trimmer keeps the worker's directory within its budget, and its disk from being full. It deletes the conversations'
// directories and cached repositories that were used longest ago, since all of them can be restored or fetched again.
type Trimmer struct {
	WorkerDir *WorkerDir
	// StoreID identifies the store that Conversations reads.
	StoreID       string
	Conversations Conversations
	Evictor       Evictor

	MaxBytes   int64
	Interval   time.Duration
	DiskIsFull func() bool
}

// cacheEntry is a conversation's directory or a cached repository.
type cacheEntry struct {
	lastUsed time.Time
	size     int64
	// remove reports whether the entry could be deleted.
	remove func() bool
}

// Run trims at once and then at each interval, until ctx ends.
func (t Trimmer) Run(ctx context.Context) {
	var entries map[string]cacheEntry
	every(ctx, t.Interval, func(ctx context.Context) {
		entries = t.measure(ctx, entries)
		t.trim(entries)
	})
}

// measure returns the entries by their paths. It walks only those that have been used since the earlier measure.
func (t Trimmer) measure(ctx context.Context, earlier map[string]cacheEntry) map[string]cacheEntry {
	entries := map[string]cacheEntry{}
	add := func(path string, remove func() bool) {
		info, err := os.Stat(path)
		if err != nil {
			return
		}
		entry := earlier[path]
		if !entry.lastUsed.Equal(info.ModTime()) {
			entry = cacheEntry{lastUsed: info.ModTime(), size: disk.Usage(path), remove: remove}
		}
		entries[path] = entry
	}
	dirs, _ := t.WorkerDir.Dirs() // The janitor reports a failure.
	for _, dir := range dirs {
		add(dir.Path, func() bool { return t.evictIfStored(ctx, dir) })
	}
	repos := t.WorkerDir.Repos()
	for _, path := range repos.Entries() {
		add(path, func() bool { return repos.Remove(path) })
	}
	return entries
}

func (t Trimmer) trim(entries map[string]cacheEntry) {
	var total int64
	for _, entry := range entries {
		total += entry.size
	}
	oldestFirst := slices.SortedFunc(maps.Values(entries), func(a, b cacheEntry) int { return a.lastUsed.Compare(b.lastUsed) })
	for _, entry := range oldestFirst {
		needsRoom := total > t.MaxBytes || t.DiskIsFull()
		if needsRoom && entry.remove() {
			total -= entry.size
		}
	}
}

// evictIfStored deletes a directory unless a job needs it, or it holds a turn that is stored nowhere else.
func (t Trimmer) evictIfStored(ctx context.Context, dir Dir) bool {
	label, labelled := dir.Label()
	if !labelled || label.StoreID != t.StoreID {
		return false
	}
	return t.Evictor.EvictIf(dir, func() bool {
		conversation, err := t.Conversations.Conversation(ctx, label.Conversation)
		return err == nil && !conversation.Checkpoint.Unsaved && len(conversation.Jobs) == 0
	})
}
