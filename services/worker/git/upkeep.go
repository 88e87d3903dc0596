package git

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/git/packs"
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
	e.upkeep.next = func() error { return r.keepUp(e, head) }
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

// keepUp is one pass. It starts no git unless something is due.
func (r Remotes) keepUp(e *entry, head Head) error {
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
		if err := b.local.stream(ctx, nil, list, "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"); err != nil {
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

func (e *entry) publishAll(from packs.Dir, replaced []string) error {
	added, err := from.Names()
	if err != nil {
		return err
	}
	return e.publish(from, added, replaced)
}

// A pruning rewrites the whole entry, while older workspaces still hold the old packs. So the time between two follows its size.
const (
	pruneIntervalPerMiB = time.Minute
	minPruneInterval    = 10 * time.Minute
	maxPruneInterval    = 24 * time.Hour
)

// untilPruning returns how long it is until the next pruning, if a ref has moved or gone since the last.
func (e *entry) untilPruning() (wait time.Duration, hasDropped bool) {
	if _, err := os.Stat(e.file(droppedFile)); err != nil {
		return 0, false
	}
	last, err := os.Stat(e.file(prunedFile))
	if err != nil {
		return 0, true
	}
	interval := min(max(time.Duration(disk.Usage(e.dir)>>20)*pruneIntervalPerMiB, minPruneInterval), maxPruneInterval)
	return time.Until(last.ModTime().Add(interval)), true
}

// prune takes what only deleted or rewritten refs reached out of the entry.
func (r Remotes) prune(ctx context.Context, e *entry, head Head) error {
	return r.withMirrorOf(e, head, func(m *mirror) error {
		var dropped []byte
		err := e.whileFetching(ctx, func() (err error) {
			dropped, err = os.ReadFile(e.file(droppedFile))
			return errors.Join(err, m.reload())
		})
		if err != nil || m.refs == "" {
			return err
		}
		// Most refs only move forwards, which loses nothing.
		lost, err := m.local.runWithInput(ctx, string(dropped)+joinLines(negated(m.refs.Tips())),
			"rev-list", "--ignore-missing", "--objects", "--filter=tree:0", "--max-count=1", "--missing=allow-any", "--stdin")
		if err != nil {
			return err
		}
		if lost != "" {
			if err := m.rewrite(ctx); err != nil {
				return err
			}
		}
		return e.whileFetching(ctx, func() error { return e.forgetDropped(len(dropped)) })
	})
}

// rewrite replaces the entry's packs with what its refs reach. Fetches go on during the long first part, and may rely on
// objects that it leaves out. So what the refs have gained meanwhile is packed while none runs.
func (m *mirror) rewrite(ctx context.Context) error {
	options := []string{"--revs", "--missing=allow-any"}
	before := m.refs
	var packed packs.Dir
	err := withRoom(ctx, m.dir, func(ctx context.Context) (err error) {
		packed, err = m.newPack(ctx, linesOf(before.Tips()...), options...)
		return err
	})
	if err != nil {
		return err
	}
	return m.entry.whileFetching(ctx, func() error {
		replaced, now, err := m.entry.linkInto(m.packs)
		if err != nil {
			return err
		}
		gained, err := m.newPack(ctx, linesOf(append(now.TipsNotIn(before), negated(before.Tips())...)...), options...)
		if err != nil {
			return err
		}
		if _, err := packed.LinkAll(gained); err != nil {
			return err
		}
		return m.entry.publishAll(packed, replaced)
	})
}

// forgetDropped removes the first bytes of the list, which a pruning has dealt with. The caller is fetching.
func (e *entry) forgetDropped(count int) error {
	dropped, err := os.ReadFile(e.file(droppedFile))
	if err := errors.Join(err, e.markPruned()); err != nil {
		return err
	}
	if len(dropped) <= count {
		return os.Remove(e.file(droppedFile))
	}
	return os.WriteFile(e.file(droppedFile), dropped[count:], 0o600)
}

// negated returns revisions that exclude what these reach.
func negated(ids []string) []string {
	revisions := make([]string, len(ids))
	for i, id := range ids {
		revisions[i] = "^" + id
	}
	return revisions
}
