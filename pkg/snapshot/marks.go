package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"sync"
)

var errNotPristine = errors.New("the folder is not marked as a fresh checkout")

// marks say where a tree's files came from before any agent ran.
type marks struct {
	// pristine is the folder as it was checked out, or nil. setUp is the same as the set-up left it, but without the output.
	pristine, setUp *node
	// output holds the topmost folders and files that the set-up has made, by their path.
	output map[string]*node
	// gitFiles is what Reset needs of each .git in setUp.
	gitFiles gitFiles
}

func (m marks) outputFiles() int {
	files := len(m.output)
	for _, output := range m.output {
		files += output.count()
	}
	return files
}

// isPristine reports whether the tree has been marked, and neither saved nor restored since.
func (t *Tree) isPristine() bool {
	return t.marks.pristine != nil && t.baseline.stamps == t.marks.pristine
}

// setMarks makes the tree pristine, with these marks.
func (t *Tree) setMarks(ctx context.Context, root *os.Root, m marks) (err error) {
	if m.gitFiles, err = t.marks.gitFiles.refresh(ctx, root, m.setUp); err != nil {
		return err
	}
	t.marks = m
	t.baseline = baseline{own: manifest{}, stamps: m.pristine, isAssumed: true}
	return nil
}

// MarkPristine notes that the folder is a fresh checkout. It reads neither the files nor the store, but for those of .git.
// The next save takes a file that is still untouched to be as its bases have it, if they have one of that mode and size.
func (t *Tree) MarkPristine(ctx context.Context) error {
	t.forget()
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()
	top, err := t.newMarkWalker(maxFiles).walkTop(ctx, root, nil)
	if errors.Is(err, errTooManyFiles) {
		return errTooLarge
	}
	if err != nil {
		return err
	}
	return t.setMarks(ctx, root, marks{pristine: top, setUp: top})
}

func (t *Tree) forget() {
	t.baseline = baseline{}
	t.marks = marks{}
}

// newMarkWalker returns a walker for all that belongs to the tree, whether it is saved or not.
func (t *Tree) newMarkWalker(maxFiles int) *walker {
	keep := func(_ *os.Root, path string, info fs.FileInfo) (bool, error) { return t.includes(path, info), nil }
	return &walker{pool: t.newPool(), maxFiles: maxFiles, keep: keep}
}

// Restamp is MarkPristine for the paths that were written or deleted to move an unused checkout to another commit.
// The folders above them need not be named.
func (t *Tree) Restamp(ctx context.Context, paths []string) error {
	if !t.isPristine() {
		return errNotPristine
	}
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()
	stamps, err := t.stampPaths(ctx, root, paths)
	if err != nil {
		return err
	}
	// A folder that the checkout now has is no output any more, but what the set-up put in it still is.
	output := maps.Clone(t.marks.output)
	for _, path := range sortedPaths(stamps) {
		for _, child := range output[path].entries() {
			output[join(path, child.name)] = &child
		}
		delete(output, path)
	}
	return t.setMarks(ctx, root, marks{pristine: t.marks.pristine.with(stamps), setUp: t.marks.setUp.with(stamps), output: output})
}

// stampPaths returns the nodes for some paths and the folders above them, and nil for those that do not exist.
func (t *Tree) stampPaths(ctx context.Context, root *os.Root, paths []string) (map[string]*node, error) {
	stamps := map[string]*node{}
	for _, path := range paths {
		for ; path != ""; path = folderOf(path) {
			stamps[path] = nil
		}
	}
	files := &opener{root: root}
	defer files.close()
	for _, path := range sortedPaths(stamps) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if folder := folderOf(path); folder != "" && !stamps[folder].isDir() {
			continue
		}
		found, err := files.stamp(path)
		if err != nil && !isGone(err) {
			return nil, err
		}
		if t.Skip == nil || !t.Skip(path, found.isDir()) {
			stamps[path] = found
		}
	}
	return stamps, nil
}

// MarkRebuildable notes that what has appeared since the folder was marked or restored is the output of a set-up. Such output
// is not saved while it is untouched and ignored. What the set-up has done to other files counts as a change like any other.
// isOutput is asked about each topmost new path outside .git, never concurrently. If it is nil, all of them are output.
func (t *Tree) MarkRebuildable(ctx context.Context, isOutput func(path string) bool) error {
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()
	rest, output, err := t.findOutput(ctx, root, isOutput, maxFiles)
	if err != nil {
		return err
	}
	if !t.isPristine() {
		t.marks = marks{output: output}
		return nil
	}
	return t.setMarks(ctx, root, marks{pristine: t.marks.pristine, setUp: rest, output: output})
}

// Unmark notes that these paths are no output of a set-up. A restore that keeps what was left out cannot tell such output from
// what a save has dropped for its size, which scans have to go on naming, and to save whole once it fits.
func (t *Tree) Unmark(paths []string) {
	for _, path := range paths {
		delete(t.marks.output, path)
	}
}

// findOutput walks the folder, and sets apart the new paths that are output. One that holds over maxEach files gets an unknown stamp.
func (t *Tree) findOutput(
	ctx context.Context, root *os.Root, isOutput func(path string) bool, maxEach int,
) (rest *node, output map[string]*node, err error) {
	var mu sync.Mutex
	output = map[string]*node{}
	isNewOutput := func(path string) bool {
		if t.baseline.stamps.find(path) != nil || inGitFolder(path) {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		return isOutput == nil || isOutput(path)
	}
	w := t.newMarkWalker(maxListedFiles)
	w.keep = func(dir *os.Root, path string, info fs.FileInfo) (bool, error) {
		if !t.includes(path, info) {
			return false, nil
		}
		if !isNewOutput(path) {
			return true, nil
		}
		if t.mayLeaveOut(path, info) && !t.isPristine() {
			return false, nil // Only Reset would look inside.
		}
		inner := t.newMarkWalker(maxEach)
		inner.pool = w.pool
		found, err := inner.walkEntry(ctx, dir, path, info)
		if errors.Is(err, errTooManyFiles) {
			found = &node{stamp: unknownStamp(info.Mode())}
		} else if err != nil {
			return false, err
		}
		mu.Lock()
		defer mu.Unlock()
		output[path] = found
		return false, nil
	}
	rest, err = w.walkTop(ctx, root, t.baseline.stamps)
	if errors.Is(err, errTooManyFiles) {
		return nil, nil, errTooLarge
	}
	return rest, output, err
}
