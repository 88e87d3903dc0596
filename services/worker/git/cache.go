package git

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/packs"
)

const (
	entrySuffix = ".mirror"
	// maxRememberedRemotes bounds the memory for remotes that cannot list their refs in one request.
	maxRememberedRemotes = 1000
)

// Cache is a folder of copies of repositories, which agents cannot reach. One process uses it at a time.
type Cache struct {
	dir string
	// maxWholeBytes is the size above which a repository is fetched without its old files at first.
	maxWholeBytes int64
	// restoreAskTimeout is how long a restore, which does not need the remote, waits for its first answer.
	restoreAskTimeout time.Duration

	// ctx ends the upkeep, which runs in the background.
	ctx    context.Context
	cancel context.CancelFunc
	upkeep sync.WaitGroup

	// needsLsRemote says, by address, until when a remote is asked with `git ls-remote` straight away.
	needsLsRemote *lru.Cache[string, time.Time]

	mu      sync.Mutex
	entries map[string]*entry
	// transports keep connections open, by whether they reach only public addresses.
	transports map[bool]*http.Transport

	// awaitingMu is held while packs are linked into a folder of awaiting.
	awaitingMu sync.Mutex
	// awaiting has the histories that get an entry's old files when those arrive.
	awaiting map[packs.Dir]*entry
}

// OpenCache takes over a folder, which need not exist. It deletes all in it that is not an entry: what a crash left,
// and the copies of earlier releases, which also hold the refs that callers chose.
func OpenCache(dir string) *Cache {
	c := &Cache{
		dir:               dir,
		maxWholeBytes:     64 << 20,
		restoreAskTimeout: 10 * time.Second,
		entries:           map[string]*entry{},
		transports:        map[bool]*http.Transport{},
		awaiting:          map[packs.Dir]*entry{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.needsLsRemote, _ = lru.New[string, time.Time](maxRememberedRemotes) // Only a size below 1 fails.
	found, _ := os.ReadDir(dir)                                           // A missing folder holds nothing.
	for _, file := range found {
		if filepath.Ext(file.Name()) != entrySuffix {
			_ = os.RemoveAll(filepath.Join(dir, file.Name())) // What stays is never read.
		}
	}
	return c
}

// Close stops the work in the background, and waits for it. It may be called more than once.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
	c.mu.Unlock()
	c.upkeep.Wait()
}

// Entries lists the copies. Each one's time of change is that of its last use.
func (c *Cache) Entries() []string {
	entries, _ := fs.Glob(os.DirFS(c.dir), "*"+entrySuffix) // A missing folder holds none.
	for i := range entries {
		entries[i] = filepath.Join(c.dir, entries[i])
	}
	return entries
}

// Remove deletes an entry, unless it is in use. The workspaces that were made from it keep their history.
func (c *Cache) Remove(dir string) bool {
	c.mu.Lock()
	e := c.entries[dir]
	if e != nil && e.users > 0 {
		c.mu.Unlock()
		return false
	}
	trash, err := c.detach(dir)
	c.mu.Unlock()
	return errors.Join(err, os.RemoveAll(trash)) == nil
}

// detach moves an entry away in one step, so that a crash leaves no half of it. The caller holds c.mu.
func (c *Cache) detach(dir string) (trash string, err error) {
	delete(c.entries, dir)
	trash = c.tempPath()
	return trash, os.Rename(dir, trash)
}

// tempPath returns a new path on the entries' file system.
func (c *Cache) tempPath() string { return filepath.Join(c.dir, job.NewToken()+".tmp") }

// acquire returns the entry with that name, which need not exist yet. It stays until it is released.
func (c *Cache) acquire(name string) *entry {
	dir := filepath.Join(c.dir, name+entrySuffix)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[dir] == nil {
		c.entries[dir] = newEntry(dir)
	}
	e := c.entries[dir]
	e.users++
	return e
}

// release deletes a damaged entry once its last user is done, so that the next one fetches it afresh.
func (c *Cache) release(e *entry) {
	var trash string
	c.mu.Lock()
	e.users--
	if e.users == 0 && (e.isDamaged.Load() || !e.exists()) {
		trash, _ = c.detach(e.dir) // It fails if there is nothing to delete.
	}
	c.mu.Unlock()
	_ = os.RemoveAll(trash) // The next OpenCache tries again.
}

// transport returns the transport of one kind, which the first call makes.
func (c *Cache) transport(onlyPublic bool, create func() *http.Transport) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transports[onlyPublic] == nil {
		c.transports[onlyPublic] = create()
	}
	return c.transports[onlyPublic]
}
