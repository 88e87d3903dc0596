// Package changes follows what a conversation does to its files, as git sees it, and stores that as patches.
package changes

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// Tracker follows one conversation's files on this disk. It is not safe for concurrent use.
//
// Each stored change set lists the turn's own changes, and the total for the conversation. In a private workspace, the
// total is measured from the bases. A user's directory has no base, and others change it between turns. There,
// each path is measured from just before the conversation first changed it. So it is in a copy of such a directory.
type Tracker struct {
	Shadow *shadow.Shadow
	Blobs  blob.Store
	// Owner owns the stored sets.
	Owner string
	// Private says that the files are a private workspace's, which began as the shadow's mounts.
	Private bool
	// Copy says that they are a copy of a user's directory, so that the stored sets must be enough to change the original.
	Copy bool
	// Chain counts the stored sets, and has the newest as its head.
	Chain job.Chain

	// last is the head of Chain, once it has been read.
	last *diff.Set
	// before is the tree that the next turn is measured from, if begun is set. Empty stands for no files.
	before string
	begun  bool
	// atBase says that before stands for the shadow's base, which git has not been asked for yet.
	atBase bool
	// behind says that the files have changes which no stored set has.
	behind bool
	// midTurn says that last is from a step of the running turn, and so has that turn's changes so far.
	midTurn bool
}

// Options come from the job that is using a tracker, since the jobs of one conversation may differ in settings and rights.
type Options struct {
	// MaxBytes bounds the size of the files that one turn's patch is made from.
	MaxBytes int64
	// IsStep says that the turn goes on, so that the next set is measured from the same start.
	IsStep bool
	// FetchBase gives a shadow a base's files again.
	FetchBase func(context.Context, job.Base, *shadow.Shadow) error
}

// Begun reports whether the tracker knows what to measure the next turn from.
func (t *Tracker) Begun() bool { return t.begun }

// UpToDate reports whether the stored set is right for as long as no file changes.
func (t *Tracker) UpToDate() bool { return t.begun && !t.behind }

// Tree returns the tree that was last recorded. It may be empty after BeginAtBase.
func (t *Tracker) Tree() string {
	if t.midTurn {
		return t.last.Tree
	}
	return t.before
}

// BeginAt measures the next turn from a tree that the files are known to equal.
func (t *Tracker) BeginAt(tree string) {
	t.before = tree
	t.begun = true
	t.atBase = false
	t.midTurn = false
}

// BeginAtBase measures the next turn from the bases, which the files are known to equal. It runs no git.
func (t *Tracker) BeginAtBase() {
	t.BeginAt("")
	t.atBase = true
	if mounts := t.Shadow.Mounts(); len(mounts) == 1 && mounts[0].Path == "" {
		t.BeginAt(mounts[0].Base.Commit)
	}
}

// Begin measures the next turn in a private workspace from its files as they were stored. See Final.
func (t *Tracker) Begin(ctx context.Context, options Options, stored string) error {
	tree, err := t.Final(ctx, options, t.Shadow.Scan(), stored)
	if err != nil {
		return err
	}
	if err := t.load(ctx); err != nil {
		return err
	}
	t.BeginAt(tree)
	t.behind = tree != t.last.Tree
	return nil
}

// Final returns the tree of a private workspace as its last turn left it. stored is the tree in the checkpoint, or "" if
// that has none. The same files may give another tree now, since git's view of a file also depends on its times, and on
// settings that are not stored.
func (t *Tracker) Final(ctx context.Context, options Options, gitScan *shadow.Scan, stored string) (string, error) {
	now, err := t.Snapshot(ctx, options, gitScan)
	switch {
	case err != nil, stored == "", stored == now:
		return now, err
	case t.Shadow.IsBase(stored):
		return t.Shadow.TreeOf(ctx, stored)
	}
	if err := t.load(ctx); err != nil {
		return "", err
	}
	again, err := t.rebuild(ctx)
	if err != nil {
		return "", err
	}
	if again != stored || !t.Shadow.HasFilesOf(ctx, stored) {
		return "", errors.New("git no longer sees the files as the last diff shows them, since a setting of the agent's was not stored: " +
			"send another message first, and look at its diff")
	}
	return stored, nil
}

// rebuild makes the last set's tree from the base.
func (t *Tracker) rebuild(ctx context.Context) (string, error) {
	base, err := t.Shadow.Base(ctx)
	if err != nil {
		return "", err
	}
	entries := map[string]diff.Version{}
	for _, file := range t.last.Total {
		entries[file.Path] = file.After
	}
	if len(entries) == 0 {
		return t.Shadow.TreeOf(ctx, base)
	}
	return t.Shadow.Overlay(ctx, base, entries)
}

// Snapshot returns the tree of a scan. If the agent has deleted a base from its repository, it fetches that again.
func (t *Tracker) Snapshot(ctx context.Context, options Options, gitScan *shadow.Scan) (string, error) {
	tree, err := gitScan.Tree(ctx)
	lost := t.Shadow.LostBases(ctx)
	if len(lost) == 0 {
		return tree, err
	}
	for _, mount := range lost {
		if err := options.FetchBase(ctx, mount.Base, t.Shadow); err != nil {
			return "", err
		}
	}
	gitScan.Reset()
	return gitScan.Tree(ctx)
}

// Record stores what has changed since the last turn, and returns it. After an error, the next
// turn's changes include this one's.
func (t *Tracker) Record(ctx context.Context, options Options, gitScan *shadow.Scan) (*diff.Set, error) {
	wasBehind := t.behind || !t.begun
	t.behind = true
	now, err := t.Snapshot(ctx, options, gitScan)
	if err != nil {
		return nil, err
	}
	if err := t.load(ctx); err != nil {
		return nil, err
	}
	next := &diff.Set{Tree: now}
	next.Turn, err = t.compareWithBefore(ctx, now)
	if err != nil {
		return nil, err
	}
	isStored := len(next.Turn) == 0
	if t.midTurn {
		isStored = now == t.last.Tree
	}
	if !isStored || wasBehind {
		if err := t.store(ctx, options, next); err != nil {
			return nil, err
		}
	}
	if options.IsStep && len(next.Turn) > 0 {
		t.midTurn = true
	} else {
		t.BeginAt(now)
	}
	t.behind = false
	return next, nil
}

// compareWithBefore returns the files that differ between the start of the turn and the tree now.
func (t *Tracker) compareWithBefore(ctx context.Context, now string) ([]diff.File, error) {
	if t.atBase {
		base, err := t.Shadow.Base(ctx)
		if err != nil {
			return nil, err
		}
		t.BeginAt(base)
	}
	if t.begun {
		if files, err := t.Shadow.Compare(ctx, t.before, now); err == nil || !t.Private {
			return files, err
		}
	}
	// git could not read the files before the turn, or their tree lay only in a repository that the agent has deleted.
	last, err := t.rebuild(ctx)
	if err != nil {
		return nil, err
	}
	t.before = last
	return t.Shadow.Compare(ctx, t.before, now)
}

// load reads the last set, once.
func (t *Tracker) load(ctx context.Context) error {
	if t.last != nil {
		return nil
	}
	last, err := diff.Load(ctx, t.Blobs, t.Chain.Head)
	if errors.Is(err, blob.ErrDamaged) && t.Private {
		// Everything in the set can be worked out again from the base.
		last = &diff.Set{}
		err = nil
	}
	if err != nil {
		return err
	}
	if !t.Private {
		last, err = t.importOriginals(ctx, last)
		if err != nil {
			return err
		}
	}
	t.last = last
	return nil
}

// store fills in the set's patches and its total, and makes it the head of the chain.
func (t *Tracker) store(ctx context.Context, options Options, next *diff.Set) error {
	start, err := t.startTree(ctx)
	if err != nil {
		return err
	}
	next.Total = slices.Clone(next.Turn)
	if start != t.before {
		next.Total, err = t.Shadow.Compare(ctx, start, next.Tree)
	}
	if err != nil {
		return err
	}
	if len(next.Turn)+len(next.Total) == 0 && t.Chain.Head == nil {
		return nil
	}
	writer := diff.NewWriter(ctx, t.Blobs, t.Owner, t.last)
	request := shadow.PatchRequest{From: t.before, To: next.Tree, Limit: options.MaxBytes}
	if err := t.addPatches(ctx, writer, request, next.Turn, t.last.Turn); err != nil {
		return err
	}
	request.From = start
	if err := t.addPatches(ctx, writer, request, next.Total, slices.Concat(t.last.Total, next.Turn)); err != nil {
		return err
	}
	if !t.Private {
		t.markIgnored(next)
		if err := t.addOriginals(ctx, writer, next, options.MaxBytes); err != nil {
			return err
		}
	}
	if options.IsStep {
		if err := t.addTurnStarts(ctx, writer, next); err != nil {
			return err
		}
	}
	t.Chain, err = writer.Finish(next, t.Chain)
	if err != nil {
		return err
	}
	t.last = next
	needed := []string{start, next.Tree}
	if options.IsStep {
		needed = append(needed, t.before)
	}
	t.Shadow.Prune(ctx, needed...)
	return nil
}

// change identifies what happened to one file, and so its patch.
type change struct {
	path          string
	before, after diff.Version
}

// addPatches gives each of files its patch. It reuses the patch of the same change in stored, and has git make the rest.
func (t *Tracker) addPatches(ctx context.Context, writer *diff.Writer, request shadow.PatchRequest, files, stored []diff.File) error {
	known := map[change]diff.Piece{}
	for _, file := range stored {
		if file.Patch.Length > 0 {
			known[change{file.Path, file.Before, file.After}] = file.Patch
		}
	}
	for i := range files {
		file := &files[i]
		if piece, ok := known[change{file.Path, file.Before, file.After}]; ok {
			file.Patch = piece
		} else {
			request.Files = append(request.Files, file)
		}
	}
	request.Differing = diff.Paths(files)
	return t.Shadow.Patches(ctx, request, func(file *diff.File, patch []byte) (err error) {
		file.Patch, err = writer.Add(patch)
		return err
	})
}
