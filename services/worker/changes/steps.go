package changes

import (
	"context"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// Each step that changes a file stores a set with all of its turn's changes so far. A turn that goes on in another process
// works out from that set what the files were as it began.

// TurnStart returns the tree that the running turn is measured from. It is empty if that is not known.
func (t *Tracker) TurnStart() string { return t.before }

// turnSoFar returns what the running turn had changed at its last step.
func (t *Tracker) turnSoFar() []diff.File {
	if !t.midTurn {
		return nil
	}
	return t.last.Turn
}

// Unchanged is Record for files that are known not to have changed since the last call.
func (t *Tracker) Unchanged(options Options) *diff.Set {
	set := &diff.Set{Turn: t.turnSoFar()}
	if !options.IsStep {
		t.EndTurn()
	}
	return set
}

// EndTurn measures the next turn from the last step of one that has not been recorded to its end.
func (t *Tracker) EndTurn() {
	if t.midTurn {
		t.BeginAt(t.last.Tree)
	}
}

// Resume is Begin for a turn that goes on from a step. start is what TurnStart returned then, and hasChanges says that the last set
// is from that turn.
func (t *Tracker) Resume(ctx context.Context, options Options, start string, hasChanges bool) error {
	now, err := t.Snapshot(ctx, options, t.Shadow.Scan())
	if err != nil {
		return err
	}
	if err := t.load(ctx); err != nil {
		return err
	}
	if hasChanges && t.Private { // Otherwise load has done this.
		if err := importPacks(ctx, t.Shadow, t.last.NewReader(ctx, t.Blobs), t.last.Originals); err != nil {
			return err
		}
	}

	t.midTurn = hasChanges
	before, err := t.findStart(ctx, start, now)
	if err != nil {
		t.midTurn = false
		return err
	}
	t.BeginAt(before)
	t.midTurn = hasChanges
	t.behind = now != t.last.Tree
	return nil
}

// findStart prefers the very tree, which a shadow that has outlasted the crash still has. The files may then hold more than the step.
func (t *Tracker) findStart(ctx context.Context, start, now string) (string, error) {
	if start != "" {
		if _, err := t.Shadow.TreeOf(ctx, start); err == nil {
			return start, nil
		}
	}
	starts := map[string]diff.Version{}
	for _, file := range t.turnSoFar() {
		starts[file.Path] = file.Before
	}
	return t.Shadow.Overlay(ctx, now, starts)
}

// addTurnStarts stores the versions that earlier turns had left of the files that this one has changed. Nothing else has them.
func (t *Tracker) addTurnStarts(ctx context.Context, writer *diff.Writer, next *diff.Set) error {
	stored := map[diff.Version]bool{}
	for _, file := range next.Total {
		stored[file.Before] = true // It is in a base, or among the originals.
	}
	for _, file := range t.turnSoFar() {
		stored[file.Before] = true
	}
	if t.Private && t.midTurn {
		next.Originals = t.last.Originals
	}

	return t.addPack(ctx, writer, next, unstoredBefore(next.Turn, stored))
}

// unstoredBefore returns the versions that the files had before their changes, as far as their contents have yet to be stored.
func unstoredBefore(files []diff.File, stored map[diff.Version]bool) []diff.Version {
	var versions []diff.Version
	for _, file := range files {
		hasContents := file.Before.Mode != 0 && file.Before.Mode != diff.Submodule
		if hasContents && file.LeftOut == "" && !stored[file.Before] {
			versions = append(versions, file.Before)
		}
	}
	return versions
}

// addPack adds the contents of those versions to a set's originals.
func (t *Tracker) addPack(ctx context.Context, writer *diff.Writer, next *diff.Set, versions []diff.Version) error {
	if len(versions) == 0 {
		return nil
	}
	pack, err := t.Shadow.Export(ctx, versions)
	if err != nil {
		return err
	}
	piece, err := writer.Add(pack)
	next.Originals = append(next.Originals, piece)
	return err
}
