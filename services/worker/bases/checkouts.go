package bases

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/git"
)

// Checkouts is the folder of checkouts that bases are stored from. One is kept for each repository's default branch,
// so that the next commit needs only a catch-up. That of any other ref is deleted after use. It is safe for concurrent use.
type Checkouts struct {
	dir string

	mu sync.Mutex
	// idle and inUse go by the checkouts' folders. Each channel closes when its checkout is released.
	idle  map[string]*pristine
	inUse map[string]chan struct{}
}

func newCheckouts(dir string) *Checkouts {
	return &Checkouts{dir: dir, idle: map[string]*pristine{}, inUse: map[string]chan struct{}{}}
}

// Entries lists the checkouts' folders. Each one's time of change is that of its last use.
func (c *Checkouts) Entries() []string {
	listed, _ := os.ReadDir(c.dir) // A missing folder holds none.
	var entries []string
	for _, entry := range listed {
		entries = append(entries, filepath.Join(c.dir, entry.Name()))
	}
	return entries
}

// Remove deletes an entry, unless it is in use.
func (c *Checkouts) Remove(entry string) bool {
	own, _ := c.tryAcquire(entry)
	if own == nil {
		return false
	}
	defer c.release(own)
	return own.clear() == nil
}

// acquire returns the checkout from which to store a base, and waits while another job has it.
func (c *Checkouts) acquire(ctx context.Context, wanted git.Checkout) (*pristine, error) {
	digest := sha256.Sum256([]byte(cmp.Or(wanted.Lineage, wanted.Key)))
	dir := filepath.Join(c.dir, hex.EncodeToString(digest[:12]))
	for {
		own, released := c.tryAcquire(dir)
		if own != nil {
			return own, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryAcquire returns the checkout, or else a channel that closes when it is released.
func (c *Checkouts) tryAcquire(dir string) (*pristine, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if released, inUse := c.inUse[dir]; inUse {
		return nil, released
	}
	own := cmp.Or(c.idle[dir], &pristine{dir: dir})
	delete(c.idle, dir)
	c.inUse[dir] = make(chan struct{})
	return own, nil
}

func (c *Checkouts) release(own *pristine) {
	isKept := own.checkout.Lineage != ""
	if isKept {
		_ = os.Chtimes(own.dir, time.Time{}, time.Now()) // At worst it is trimmed too early.
	} else {
		_ = own.clear() // What stays is trimmed, or deleted by the next use.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if isKept {
		c.idle[own.dir] = own
	}
	close(c.inUse[own.dir])
	delete(c.inUse, own.dir)
}

// pristine is a folder with a checkout that only git has written to.
type pristine struct {
	dir string
	// checkout is zero unless the folder is known to hold it. What an earlier process has left there is never trusted.
	checkout git.Checkout
	// files remembers what was last stored from here, so that the next base reads only the files that have changed.
	files *snapshot.Tree
}

func (p *pristine) place() git.Place {
	return git.Place{Work: filepath.Join(p.dir, "work"), History: filepath.Join(p.dir, "history")}
}

// objectsDir is where a base's git packs are collected.
func (p *pristine) objectsDir() string { return filepath.Join(p.dir, "objects") }

// moveTo catches the checkout up with another. If that cannot be done, it checks that one's head out afresh.
func (p *pristine) moveTo(ctx context.Context, remotes Remotes, wanted git.Checkout) error {
	from := p.checkout
	p.checkout = git.Checkout{}
	if from.Key != "" {
		// A move fetches no submodule or LFS file that was missing before, and then ends at another key.
		if moved, _, err := remotes.Move(ctx, from, wanted.Head, p.place()); err == nil && moved.Key == wanted.Key {
			p.checkout = moved
			return nil
		}
	}
	if err := p.clear(); err != nil {
		return err
	}
	checkout, err := remotes.CheckOut(ctx, wanted.Head, p.place())
	if err != nil {
		return err
	}
	p.checkout = checkout
	p.files = &snapshot.Tree{Anchor: p.place().Work, Dir: "."}
	return nil
}

func (p *pristine) clear() error {
	p.checkout = git.Checkout{}
	return disk.RemoveAll(p.dir)
}
