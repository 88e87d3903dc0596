package worker

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git"
)

// maxListed bounds the paths in a record.
const maxListed = 200

// saveFiles stores a private workspace and what the turn changed in it, and the changes even if the
// workspace cannot be. For a folder of the user's it is given the changes, if they are known.
func (t *turn) saveFiles(ctx context.Context, inFolder *diff.Set, mayHaveChanged bool) error {
	r := t.resident
	switch {
	case t.key.Directory != "":
		t.reportChanges(inFolder)
		return nil
	case r.workspace == nil, !mayHaveChanged && r.tracker.UpToDate():
		t.reportChanges(&diff.Set{})
		return nil
	}
	t.memory.Tree = ""
	look := r.tracker.Shadow.Look()
	scan, err := t.scan(ctx, look)
	if err != nil {
		return err
	}
	defer scan.Close()
	changed := scan.Changed()
	var saveErr error
	var saving sync.WaitGroup
	if !t.claim.Conversation.OneShot {
		saving.Go(func() { saveErr = recovered(func() error { return t.saveWorkspace(ctx, scan) }) })
	}
	var set *diff.Set
	changesErr := recovered(func() (err error) {
		set, err = t.recordChanges(ctx, look, changed)
		return err
	})
	saving.Wait()
	t.reportChanges(set)
	switch {
	case changesErr != nil && t.claim.Conversation.OneShot: // the changes are all that such a job leaves
		return changesErr
	case changesErr != nil:
		t.noteUnknownChanges(changesErr)
	case saveErr == nil:
		t.memory.Tree = r.tracker.Tree()
		t.memory.SetUpIgnored = true
	}
	return saveErr
}

// scan leaves out no folder that holds something which git would track.
func (t *turn) scan(ctx context.Context, look *git.Look) (*snapshot.Scan, error) {
	return t.resident.workspace.Scan(func(dir string) bool { return look.Tracks(ctx, dir) })
}

// recordChanges asks git what has changed in a private workspace, if one of its paths has.
func (t *turn) recordChanges(ctx context.Context, look *git.Look, changed []string) (*diff.Set, error) {
	tracker := t.resident.tracker
	if len(changed) == 0 && tracker.UpToDate() {
		return &diff.Set{}, nil
	}
	set, err := tracker.Record(ctx, t.changeSource(), look)
	if err != nil {
		return nil, err
	}
	t.noteFiltered(ctx, look, set.Turn)
	if tracker.Shadow.InNestedRepository(changed) {
		t.noteDirtySubmodules(ctx, look, changed)
	}
	return set, nil
}

// noteDirtySubmodules tells of changes that are in no diff, and returns where they are. Near is as for DirtySubmodules.
func (t *turn) noteDirtySubmodules(ctx context.Context, look *git.Look, near []string) []string {
	dirty, _ := look.DirtySubmodules(ctx, near) // a push looks again, and says if that fails
	if len(dirty) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("The repositories %q, inside this one, have uncommitted changes. "+
			"As in git, those are in no diff.", dirty[:min(len(dirty), 5)]))
	}
	return dirty
}

// noteFiltered tells of files whose patches differ from git's own, since we run no filter of a repository's.
func (t *turn) noteFiltered(ctx context.Context, look *git.Look, files []diff.File) {
	if filtered := look.Filtered(ctx, diff.Paths(files)); len(filtered) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("git passes %q through a filter that is not run here, so the diff shows them as they are on disk.",
			filtered[:min(len(filtered), 5)]))
	}
}

// reportChanges puts the turn's changes in its result. Nil means that they are not known.
func (t *turn) reportChanges(set *diff.Set) {
	var stored int64
	if tracker := t.resident.tracker; tracker != nil {
		stored = tracker.Chain.Stored - t.memory.Changes.Stored
		t.memory.Changes = tracker.Chain
	}
	t.measured.CheckpointBytes += stored
	if set == nil {
		return
	}
	paths := diff.Paths(set.Turn)
	if len(paths) > maxListed {
		t.notes = append(t.notes, fmt.Sprintf("%d files changed, of which changedFiles has the first %d.", len(paths), maxListed))
	}
	t.outcome.Result.Changes = &job.Changes{
		Files:      paths[:min(len(paths), maxListed)],
		Head:       t.memory.Changes.Head,
		BaseCommit: t.memory.BaseCommit,
		Stored:     stored,
	}
}

func (t *turn) noteUnknownChanges(cause error) {
	t.notes = append(t.notes, fmt.Sprintf("The changed files are not known: %v.", cause))
}

func (t *turn) saveWorkspace(ctx context.Context, scan *snapshot.Scan) error {
	saved, err := scan.Save(ctx, t.memory.Files)
	if err != nil {
		return err
	}
	// Nobody needs to be told of a cache that comes back by itself.
	leftOut := slices.DeleteFunc(scan.LeftOut, func(dir string) bool { return strings.Contains(path.Base(dir), "cache") })
	t.memory.Files = saved.Chain
	t.memory.LeftOut = leftOut[:min(len(leftOut), 20)]
	t.replacing = append(t.replacing, saved.Replaces)
	t.measured.CheckpointBytes += saved.Bytes
	return nil
}
