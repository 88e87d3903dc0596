package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

// ErrCannotReset means that a folder cannot be made pristine again, and has to be thrown away.
var ErrCannotReset = errors.New("the folder cannot be reset")

// Reset brings a used folder back to how it was marked, set-up output included, and forgets what was saved or restored since.
// It goes by the stamps of all the files, whether they are saved or not, and leaves alone only what Skip and Only exclude.
//
// It deletes what is new, and puts back the files of .git. If checked-out files or links were changed or deleted, it then calls
// checkOut with their paths. By then they are absent and their folders exist. checkOut may also refresh git's index.
// Reset cannot bring back what the set-up wrote, and then fails with ErrCannotReset before it changes anything.
func (t *Tree) Reset(ctx context.Context, checkOut func(ctx context.Context, paths []string) error) error {
	if t.marks.pristine == nil {
		return fmt.Errorf("%w: %w", ErrCannotReset, errNotPristine)
	}
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()
	plan, err := t.planReset(ctx, root)
	if err != nil {
		return err
	}
	t.baseline = baseline{}
	if err := t.undoChanges(ctx, root, plan); err != nil {
		return err
	}
	if len(plan.checkedOut) > 0 {
		if err := checkOut(ctx, plan.checkedOut); err != nil {
			return err
		}
	}
	return t.markReset(ctx, root, plan)
}

// resetPlan says what a Reset has to do.
type resetPlan struct {
	// wanted holds the folders to make or to mend, and nil for each path to delete.
	wanted manifest
	// gitFiles and checkedOut are the files to bring back from memory, and by the caller.
	gitFiles, checkedOut []string
}

func (t *Tree) planReset(ctx context.Context, root *os.Root) (resetPlan, error) {
	target := t.marks.setUp.with(t.marks.output)
	// Deleting a huge folder takes as long as throwing all away, so it is not even listed.
	now, err := t.newMarkWalker(target.count()+maxIgnoredFiles).walkTop(ctx, root, target)
	if errors.Is(err, errTooManyFiles) {
		return resetPlan{}, fmt.Errorf("%w: it has over %d new files", ErrCannotReset, maxIgnoredFiles)
	}
	if err != nil {
		return resetPlan{}, err
	}
	plan := resetPlan{wanted: manifest{}}
	var lost string
	compareFolders("", target, now, func(path string, before, _ *node) {
		plan.wanted[path] = nil
		_, isInMemory := t.marks.gitFiles[path]
		switch {
		case before == nil:
		case before.isDir() && !before.stamp.isUnknown():
			plan.wanted[path] = &File{Path: path, Mode: before.stamp.mode}
		case isInMemory:
			plan.gitFiles = append(plan.gitFiles, path)
		case !inGitFolder(path) && before.looksLike(t.marks.pristine.find(path)):
			plan.checkedOut = append(plan.checkedOut, path)
		default:
			lost = path
		}
	})
	if lost != "" {
		return resetPlan{}, fmt.Errorf("%w: %q has changed, and no checkout brings it back", ErrCannotReset, lost)
	}
	return plan, nil
}

func (t *Tree) undoChanges(ctx context.Context, root *os.Root, plan resetPlan) error {
	if err := root.Chmod(".", t.marks.setUp.stamp.mode); err != nil {
		return err
	}
	if _, err := t.newRestorer(root, nil).restore(ctx, plan.wanted); err != nil {
		return err
	}
	for _, path := range plan.gitFiles {
		if err := t.marks.gitFiles[path].write(root, path); err != nil {
			return err
		}
	}
	return nil
}

// markReset checks the files that were brought back, and marks them as their originals were.
func (t *Tree) markReset(ctx context.Context, root *os.Root, plan resetPlan) error {
	paths := slices.Concat(plan.gitFiles, plan.checkedOut)
	for path := range t.marks.gitFiles {
		if isGitIndex(path) {
			paths = append(paths, path)
		}
	}
	stamps, err := t.stampPaths(ctx, root, paths)
	if err != nil {
		return err
	}
	pristine := map[string]*node{}
	for path, now := range stamps {
		before := t.marks.setUp.find(path)
		if now == nil || now.stamp.mode != before.stamp.mode || now.stamp.size != before.stamp.size && !isGitIndex(path) {
			return fmt.Errorf("%w: %q did not come back as it was", ErrCannotReset, path)
		}
		if before.looksLike(t.marks.pristine.find(path)) {
			pristine[path] = now
		}
	}
	reset := marks{pristine: t.marks.pristine.with(pristine), setUp: t.marks.setUp.with(stamps), output: t.marks.output}
	return t.setMarks(ctx, root, reset)
}
