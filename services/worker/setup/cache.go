package setup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// maxSealsOfRecipe leaves the conversations that began before the latest change of inputs a seal to restore with.
const maxSealsOfRecipe = 2

// Cache is a folder of seals, which belongs to one process. It is safe for concurrent use.
// The zero value has none, and serves the targets that may not be sealed.
type Cache struct {
	dir string
	// maxBytes bounds one seal.
	maxBytes int64

	mu sync.Mutex
	// seals has the newest first.
	seals []*seal
	// running has a channel for each command whose output is to be sealed. It closes once that is done, or has failed.
	running map[string]chan struct{}
}

// OpenCache finds the seals in a folder, which need not exist, and deletes all else.
func OpenCache(dir string, maxBytes int64) *Cache {
	c := &Cache{dir: dir, maxBytes: maxBytes, running: map[string]chan struct{}{}}
	entries, _ := os.ReadDir(dir) // A missing folder holds none.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if s, err := readSeal(path); err == nil && s.Boot == bootID() {
			c.seals = append(c.seals, s)
		} else {
			_ = disk.RemoveAll(path) // The next start tries again.
		}
	}
	slices.SortFunc(c.seals, func(a, b *seal) int { return b.Made.Compare(a.Made) })
	return c
}

// Entries lists the seals' folders. Each one's time of change is that of its last use.
func (c *Cache) Entries() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var entries []string
	for _, s := range c.seals {
		entries = append(entries, s.path)
	}
	return entries
}

// Remove deletes an entry, unless it is being copied.
func (c *Cache) Remove(entry string) bool {
	c.mu.Lock()
	i := slices.IndexFunc(c.seals, func(s *seal) bool { return s.path == entry && s.readers == 0 })
	if i >= 0 {
		c.seals = slices.Delete(c.seals, i, i+1)
	}
	c.mu.Unlock()
	// The description goes first, so that a crash leaves nothing that passes for a seal.
	return i >= 0 && errors.Join(os.Remove(filepath.Join(entry, sealFile)), disk.RemoveAll(entry)) == nil
}

func (c *Cache) add(s *seal) {
	c.mu.Lock()
	c.seals = slices.Insert(c.seals, 0, s)
	c.mu.Unlock()
	c.prune(s.Recipe, maxSealsOfRecipe)
}

// prune deletes all but the newest seals of a recipe.
func (c *Cache) prune(recipe string, keep int) {
	c.mu.Lock()
	seals := slices.DeleteFunc(slices.Clone(c.seals), func(s *seal) bool { return s.Recipe != recipe })
	c.mu.Unlock()
	for _, old := range seals[min(keep, len(seals)):] {
		c.Remove(old.path)
	}
}

// find holds the seal that is right for those inputs, if there is one.
func (c *Cache) find(recipe string, in inputs) *seal {
	return c.hold(func(s *seal) bool { return s.Recipe == recipe && s.Inputs == in.digest(s.Output) })
}

// hold returns the newest seal that matches, or nil. That seal is not deleted until it is released.
func (c *Cache) hold(matches func(*seal) bool) *seal {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.seals, matches)
	if i < 0 {
		return nil
	}
	found := c.seals[i]
	found.readers++
	_ = os.Chtimes(found.path, time.Time{}, time.Now()) // At worst it is trimmed too soon.
	return found
}

// release takes what hold has returned, which may be nil.
func (c *Cache) release(s *seal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s != nil {
		s.readers--
	}
}

// leadOrWait waits for the command that is running under a name, if there is one. Otherwise, if mayLead is set, it has others
// wait until end is called. Nobody waits twice, so a command that fails does not make a queue of its callers.
func (c *Cache) leadOrWait(ctx context.Context, name string, mayLead bool) (end func(), err error) {
	c.mu.Lock()
	done, isRunning := c.running[name]
	if !isRunning && mayLead {
		done = make(chan struct{})
		c.running[name] = done
	}
	c.mu.Unlock()
	switch {
	case isRunning:
		select {
		case <-done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	case mayLead:
		return func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.running, name)
			close(done)
		}, nil
	}
	return func() {}, nil
}
