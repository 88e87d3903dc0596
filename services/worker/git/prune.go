package git

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/git/packs"
)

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
		lost, err := m.local.RunWithInput(ctx, string(dropped)+gitcmd.JoinLines(gitcmd.Excluding(m.refs.Tips())),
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
		packed, err = m.newPack(ctx, gitcmd.LinesOf(before.Tips()...), options...)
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
		sinceBefore := append(now.TipsNotIn(before), gitcmd.Excluding(before.Tips())...)
		gained, err := m.newPack(ctx, gitcmd.LinesOf(sinceBefore...), options...)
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
