package git

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// upkeepState says what is being done for an entry in the background.
type upkeepState struct {
	isRunning bool
	// next is the pass for the latest use, if there was one since the running pass began.
	next func() error
	// timer starts a pass when a pruning is due.
	timer *time.Timer
	// pausedUntil keeps a pass that has failed from being tried at each use.
	pausedUntil time.Time
}

const (
	upkeepPause   = 5 * time.Minute
	upkeepTimeout = 2 * time.Hour
)

// startUpkeep has the entry filled in, merged and pruned in the background, as far as each is due. It does not wait.
func (r Remotes) startUpkeep(e *entry, head Head) {
	c := r.Cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[e.dir] != e || c.ctx.Err() != nil || time.Now().Before(e.upkeep.pausedUntil) {
		return
	}
	e.upkeep.next = func() error { return r.upkeepPass(e, head) }
	if e.upkeep.isRunning {
		return
	}
	e.upkeep.isRunning = true
	e.users++
	c.upkeep.Go(func() {
		defer c.release(e)
		for pass := c.nextPass(e); pass != nil; pass = c.nextPass(e) {
			if err := pass(); err != nil && c.ctx.Err() == nil {
				slog.Warn("cannot maintain the copy of a repository", "repo", head.Address, "error", err)
				c.pauseUpkeep(e)
			}
		}
	})
}

// nextPass returns nil if there is none, and the upkeep has then stopped.
func (c *Cache) nextPass(e *entry) func() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	pass := e.upkeep.next
	e.upkeep.next = nil
	e.upkeep.isRunning = pass != nil
	return pass
}

func (c *Cache) pauseUpkeep(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.upkeep.next = nil
	e.upkeep.pausedUntil = time.Now().Add(upkeepPause)
}

// upkeepPass starts no git unless a backfill, a merge or a pruning is due.
func (r Remotes) upkeepPass(e *entry, head Head) error {
	ctx, cancel := context.WithTimeout(r.Cache.ctx, upkeepTimeout)
	defer cancel()
	err := errors.Join(r.backfill(ctx, e, head), r.merge(ctx, e, head))
	wait, hasDropped := e.untilPruning()
	if hasDropped && wait <= 0 {
		return errors.Join(err, r.prune(ctx, e, head))
	}
	if hasDropped {
		r.Cache.mu.Lock()
		defer r.Cache.mu.Unlock()
		if e.upkeep.timer != nil {
			e.upkeep.timer.Stop()
		}
		e.upkeep.timer = time.AfterFunc(wait, func() { r.startUpkeep(e, head) })
	}
	return err
}

// merge makes one pack of the small ones. It keeps all their objects, so it does not matter what is fetched meanwhile.
func (r Remotes) merge(ctx context.Context, e *entry, head Head) error {
	small, err := e.packs.ToMerge()
	if err != nil || len(small) == 0 {
		return err
	}
	return r.withBare(head.isSHA256(), func(b bare) error {
		if err := b.packs.Link(e.packs, small); err != nil {
			return err
		}
		list, err := os.Create(filepath.Join(b.dir, "list"))
		if err != nil {
			return err
		}
		defer list.Close()
		err = b.local.Stream(ctx, nil, list, "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
		if err != nil {
			return err
		}
		if _, err := list.Seek(0, io.SeekStart); err != nil {
			return err
		}
		merged, err := b.newPack(ctx, list)
		if err != nil {
			return err
		}
		return e.publishAll(merged, small)
	})
}
