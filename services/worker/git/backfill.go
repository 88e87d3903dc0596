package git

import (
	"context"
	"errors"
	"maps"
	"os"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/services/worker/git/packs"
)

// backfillStage is one fetch of a partial entry's old files. A file with its name says that it is over.
type backfillStage struct {
	name    string
	options []string
}

// backfillStages gets the recent history first, which is what is read most, and all that fits of the largest repositories.
// Each stage fetches as if we had nothing. That repeats some commits and trees, but a server has such a pack ready, and
// its deltas are much smaller than those of blobs that are asked for by their hashes.
var backfillStages = []backfillStage{
	{name: "has-recent-files", options: []string{"--depth=200"}},
	{name: "has-old-files"},
}

// awaitsBackfill reports whether more of the entry's old files are to come.
func (e *entry) awaitsBackfill() bool {
	return e.packs.IsPartial() && !e.hasDone(backfillStages[len(backfillStages)-1])
}

func (e *entry) hasDone(stage backfillStage) bool {
	_, err := os.Stat(e.file(stage.name))
	return err == nil
}

// backfill fetches the small files of a partial entry's history, and links them into the workspaces that were made without.
func (r Remotes) backfill(ctx context.Context, e *entry, head Head) error {
	// A restore that has found its commit asks no remote, not even in the background.
	if head.Refs == "" || !e.awaitsBackfill() {
		return nil
	}
	for _, stage := range backfillStages {
		if e.hasDone(stage) {
			continue
		}
		// A stage that passes its budget is given up, and its files are fetched when they are read.
		if err := r.runStage(ctx, e, head, stage); err != nil && !errors.Is(err, errOverLimit) {
			return err
		}
		if err := os.WriteFile(e.file(stage.name), nil, 0o600); err != nil {
			return err
		}
		r.Cache.lendToAwaiting(e)
	}
	return nil
}

func (r Remotes) runStage(ctx context.Context, e *entry, head Head, stage backfillStage) error {
	known, err := e.readRefs()
	if err != nil {
		return err
	}
	wanted := known.Tips()
	if tip := known.Branch(head.DefaultBranch); tip != "" && stage.options != nil {
		wanted = []string{tip}
	}
	budget := int64(r.Settings.DiskMB) << 20 / 4
	return r.withScratch(ctx, head.Address, head.isSHA256(), func(s scratch, b bare) error {
		err := withSizeLimit(ctx, b.dir, budget, errOverLimit, func(ctx context.Context) error {
			return b.fetchWith(ctx, withFilter(s.remote, gitcmd.SmallBlobs), wanted, stage.options...)
		})
		if err != nil {
			return err
		}
		return e.publishAll(b.packs, nil)
	})
}

// lendTo links the mirror's packs into a workspace's history, which then also gets those that a backfill brings.
func (m *mirror) lendTo(history packs.Dir) error {
	c := m.remotes.Cache
	c.awaitingMu.Lock()
	delete(c.awaiting, history) // The folder may have been another repository's.
	c.awaitingMu.Unlock()
	if _, err := history.LinkAll(m.packs); err != nil {
		return err
	}
	return m.lendNewPacksTo(history)
}

// lendNewPacksTo links the packs that a partial entry has gained since the mirror was made, now and until its backfill is over.
func (m *mirror) lendNewPacksTo(history packs.Dir) error {
	if !m.packs.IsPartial() {
		return nil
	}
	c := m.remotes.Cache
	c.awaitingMu.Lock()
	defer c.awaitingMu.Unlock()
	if m.entry.awaitsBackfill() {
		maps.DeleteFunc(c.awaiting, func(dir packs.Dir, _ *entry) bool { return !dir.Exists() })
		c.awaiting[history] = m.entry
	}
	_, _, err := m.entry.linkInto(history)
	return err
}

// lendToAwaiting links an entry's packs into the histories that await them.
func (c *Cache) lendToAwaiting(e *entry) {
	c.awaitingMu.Lock()
	defer c.awaitingMu.Unlock()
	e.files.RLock()
	defer e.files.RUnlock()
	names, _ := e.packs.Names() // A workspace that goes without fetches what it reads.
	for history, awaited := range c.awaiting {
		if awaited != e {
			continue
		}
		if history.LinkIfExists(e.packs, names) != nil || !e.awaitsBackfill() {
			delete(c.awaiting, history)
		}
	}
}
