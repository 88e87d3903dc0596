package workspace

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"
)

// Cache is a folder whose entries can be made again, such as the mirrors of repositories.
type Cache interface {
	// Entries returns the entries' paths. Each one's time of change is that of its last use.
	Entries() []string
	// Remove deletes an entry unless it is in use, and reports whether it did.
	Remove(entry string) bool
}

// Trimmer keeps the worker's directory within its budget, and its disk from being full. It deletes the conversations'
// directories and the caches' entries that were used longest ago, since all of them can be restored or made again.
// Prepared workspaces count too, but the pool decides how many of those to keep.
type Trimmer struct {
	WorkerDir *WorkerDir
	Caches    []Cache
	// StoreID identifies the store that Conversations reads.
	StoreID       string
	Conversations Conversations
	Evictor       Evictor

	MaxBytes int64
	// KeepLatest is how long after its last use a cache's latest entry is kept beyond MaxBytes.
	KeepLatest time.Duration
	Interval   time.Duration
	DiskIsFull func() bool
}

// cacheEntry is a conversation's directory or an entry of a cache.
type cacheEntry struct {
	lastUsed time.Time
	usage    usage
	// isLatest marks the entry of a cache that was used last.
	isLatest bool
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
		entry := cacheEntry{lastUsed: info.ModTime(), usage: earlier[path].usage, remove: remove}
		if !entry.lastUsed.Equal(earlier[path].lastUsed) {
			entry.usage = measureUsage(ctx, path)
		}
		entries[path] = entry
	}
	dirs, _ := t.WorkerDir.Dirs() // The janitor reports a failure.
	for _, dir := range dirs {
		add(dir.Path, func() bool { return t.evictIfStored(ctx, dir) })
	}
	for _, cache := range t.Caches {
		paths := cache.Entries()
		for _, path := range paths {
			add(path, func() bool { return cache.Remove(path) })
		}
		markLatest(entries, paths)
	}
	return entries
}

func markLatest(entries map[string]cacheEntry, paths []string) {
	if len(paths) == 0 {
		return
	}
	latest := slices.MaxFunc(paths, func(a, b string) int { return entries[a].lastUsed.Compare(entries[b].lastUsed) })
	if entry, found := entries[latest]; found {
		entry.isLatest = true
		entries[latest] = entry
	}
}

func (t Trimmer) trim(entries map[string]cacheEntry) {
	var total sum
	for _, entry := range entries {
		total.add(entry.usage)
	}
	oldestFirst := slices.SortedFunc(maps.Values(entries), func(a, b cacheEntry) int { return a.lastUsed.Compare(b.lastUsed) })
	for _, entry := range oldestFirst {
		// A repository in use that is larger than the budget would otherwise be fetched again for each job.
		isNeeded := entry.isLatest && time.Since(entry.lastUsed) < t.KeepLatest
		needsRoom := total.bytes > t.MaxBytes && !isNeeded || t.DiskIsFull()
		if needsRoom && entry.remove() {
			total.subtract(entry.usage)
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
