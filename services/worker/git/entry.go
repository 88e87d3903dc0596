package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"golang.org/x/sync/semaphore"

	"github.com/agentshim/agentshim/services/worker/git/packs"
	"github.com/agentshim/agentshim/services/worker/git/refs"
)

// These are the files of an entry, beside its packs.
const (
	// refsFile has the branches and tags.
	refsFile = "refs"
	// droppedFile lists what the refs have stopped pointing at since the last pruning.
	droppedFile = "dropped"
	// prunedFile has the time of the last pruning as its time of change.
	prunedFile = "pruned"
)

// entry is the shared part of one repository's copy: packs with what its branches and tags reach, and a file of those refs.
// Git never runs in it. Each user links the packs into a repository of its own (see mirror), and publishes only finished ones.
// So a command that is cut off leaves nothing here, and every commit here has all its ancestors and their trees.
type entry struct {
	dir   string
	packs packs.Dir
	// fetching lets one user fetch at a time, so that the others find what they need when it is done.
	fetching *semaphore.Weighted
	// files is held only while files are linked, renamed or deleted.
	files     sync.RWMutex
	isDamaged atomic.Bool

	// Cache.mu guards these two.
	users  int
	upkeep upkeepState
}

func newEntry(dir string) *entry {
	return &entry{dir: dir, packs: packs.Dir(filepath.Join(dir, "packs")), fetching: semaphore.NewWeighted(1)}
}

func (e *entry) file(name string) string { return filepath.Join(e.dir, name) }

func (e *entry) exists() bool {
	_, err := os.Stat(e.dir)
	return err == nil
}

// whileFetching calls fetch once no other user is fetching.
func (e *entry) whileFetching(ctx context.Context, fetch func() error) error {
	if e.fetching.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer e.fetching.Release(1)
	return fetch()
}

// linkInto adds the packs to a folder. It returns their names, and the refs whose history they hold.
func (e *entry) linkInto(dir packs.Dir) (names []string, known refs.Set, err error) {
	e.files.RLock()
	defer e.files.RUnlock()
	if known, err = e.readRefs(); err != nil {
		return nil, "", err
	}
	names, err = dir.LinkAll(e.packs)
	return names, known, err
}

func (e *entry) readRefs() (refs.Set, error) {
	content, err := os.ReadFile(e.file(refsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return refs.ParseSet(content), err
}

// publish adds packs, and deletes those that they replace.
func (e *entry) publish(from packs.Dir, added, replaced []string) error {
	e.files.Lock()
	defer e.files.Unlock()
	if e.packs.IsPartial() {
		if err := from.MarkPartial(added); err != nil {
			return err
		}
	}
	if err := e.packs.Link(from, added); err != nil {
		return err
	}
	return e.packs.Remove(packs.Without(replaced, added))
}

// publishAll is publish for all the packs of a folder.
func (e *entry) publishAll(from packs.Dir, replaced []string) error {
	added, err := from.Names()
	if err != nil {
		return err
	}
	return e.publish(from, added, replaced)
}

// setRefs records refs whose history has been published. The caller is fetching.
func (e *entry) setRefs(next, before refs.Set) error {
	if before == "" {
		if err := e.markPruned(); err != nil {
			return err
		}
	}
	if dropped := before.TipsNotIn(next); len(dropped) > 0 {
		if err := appendToFile(e.file(droppedFile), gitcmd.JoinLines(dropped)); err != nil {
			return err
		}
	}
	written := e.file(refsFile + ".new")
	if err := os.WriteFile(written, []byte(next), 0o600); err != nil {
		return err
	}
	e.files.Lock()
	defer e.files.Unlock()
	return os.Rename(written, e.file(refsFile))
}

func (e *entry) markPruned() error {
	return os.WriteFile(e.file(prunedFile), []byte(time.Now().Format(time.RFC3339)), 0o600)
}

func appendToFile(name, text string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
