package snapshot

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// These say what Restore does with the paths that a save leaves out.
const (
	DeleteLeftOut = false
	KeepLeftOut   = true
)

// Restore makes the folder hold exactly what the layers do. Files that are already right stay in place, so restoring a folder
// that is only a little behind costs little. KeepLeftOut is for a folder that has not been used since it was saved to these
// layers. What they lack outside their own .git folders was then left out, and stays, as set-up output.
func (t *Tree) Restore(ctx context.Context, layers Layers, keepLeftOut bool) error {
	t.forget()
	packs := newPackSet(t.Blobs, layers)
	own, wanted, err := packs.readAll(ctx)
	if err != nil {
		return err
	}
	root, err := t.openToRestore()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := t.addExtras(ctx, root, wanted, keepLeftOut); err != nil {
		return err
	}
	r := t.newRestorer(root, packs)
	r.own = own
	stamps, err := r.restore(ctx, wanted)
	if err != nil {
		return err
	}
	t.baseline = baseline{layers: layers, own: own, stamps: (*node)(nil).with(stamps), logEnds: r.logEnds}
	if keepLeftOut {
		return t.markLeftOut(ctx, root)
	}
	return nil
}

// addExtras adds the topmost paths that are on disk and are not wanted, as deletions.
func (t *Tree) addExtras(ctx context.Context, root *os.Root, wanted manifest, keepLeftOut bool) error {
	return disk.Walk(root, "", func(_ *os.Root, path string, _ fs.FileInfo) error {
		file := wanted[path]
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case file != nil && file.Mode.IsDir():
			return nil
		case file == nil && (!keepLeftOut || inGitFolder(folderOf(path))):
			wanted[path] = nil
		}
		return fs.SkipDir
	})
}

// markLeftOut takes what a restore has spared for set-up output. What is too large to be saved is not, so that scans go on naming it.
func (t *Tree) markLeftOut(ctx context.Context, root *os.Root) error {
	_, output, err := t.findOutput(ctx, root, nil, maxIgnoredFiles)
	maps.DeleteFunc(output, func(_ string, n *node) bool {
		_, bytes := n.measure()
		return t.MaxBytes > 0 && bytes > t.MaxBytes
	})
	t.marks.output = output
	t.baseline.isAssumed = len(output) > 0 // The next scan then asks whether git ignores it.
	return err
}

// Apply is Restore for a folder that is still as it was marked, and is a checkout of the layers' bases. It walks nothing, reads
// only the chain on top, and keeps the set-up's output. It returns the paths that it has written or deleted.
func (t *Tree) Apply(ctx context.Context, layers Layers) (changed []string, err error) {
	if !t.isPristine() {
		return nil, errNotPristine
	}
	if layers.Chain.Head == nil { // Nothing has been saved yet, so the checkout is all there is.
		return nil, nil
	}
	packs := newPackSet(t.Blobs, layers)
	own, err := packs.readManifest(ctx)
	if err != nil {
		return nil, err
	}
	wanted, err := packs.findAll(ctx, own, t.pathsToApply(layers, own))
	if err != nil {
		return nil, err
	}
	root, err := t.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()

	t.baseline = baseline{}
	r := t.newRestorer(root, packs)
	r.own = own
	r.untouched = t.marks.pristine
	r.setsTimes = true
	if len(t.marks.output) > 0 {
		makeNewest(wanted)
	}
	stamps, err := r.restore(ctx, wanted)
	if err != nil {
		return nil, err
	}
	t.baseline = baseline{layers: layers, own: own, stamps: t.marks.pristine.with(stamps), isAssumed: true, logEnds: r.logEnds}
	return sortedPaths(wanted), nil
}

// pathsToApply returns all the paths at which a marked folder may differ from what is stored.
func (t *Tree) pathsToApply(layers Layers, own manifest) []string {
	paths := slices.Collect(maps.Keys(own))
	for path := range t.marks.pristine.below("") {
		if !layers.mayBeInBase(path) {
			paths = append(paths, path)
		}
	}
	compareFolders("", t.marks.pristine, t.marks.setUp, func(path string, _, _ *node) { paths = append(paths, path) })
	return paths
}

// makeNewest moves the times of the files outside .git to now, and keeps their order. The set-up ran without these files,
// so with their old times a tool such as make would take its output for up to date.
func makeNewest(wanted manifest) {
	var files []*File
	for path, file := range wanted {
		if file != nil && file.Mode.IsRegular() && !inGitFolder(path) {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(a.ModTime, b.ModTime) })
	now := time.Now()
	for i, file := range files {
		if i > 0 && file.ModTime > files[i-1].ModTime {
			now = now.Add(time.Microsecond)
		}
		moved := *file
		moved.ModTime = now.UnixNano()
		wanted[file.Path] = &moved
	}
}

// Reapply undoes what a set-up has done, since the last restore, to the stored paths outside .git. So the agent finds its files
// as it left them, and an edit to set-up output survives the set-up being run again.
func (t *Tree) Reapply(ctx context.Context) error {
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()
	known := t.baseline
	w := &walker{pool: t.newPool(), maxFiles: maxListedFiles}
	w.keep = func(_ *os.Root, path string, _ fs.FileInfo) (bool, error) {
		_, isOwn := known.own[path]
		return (isOwn || known.stamps.find(path) != nil) && !inGitFolder(path), nil
	}
	now, err := w.walkTop(ctx, root, known.stamps)
	if err != nil {
		return err
	}
	var changed []string
	compareFolders("", known.stamps, now, func(path string, _, _ *node) {
		if !inGitFolder(path) {
			changed = append(changed, path)
		}
	})
	packs := newPackSet(t.Blobs, known.layers)
	wanted, err := packs.findAll(ctx, known.own, changed)
	if err != nil {
		return err
	}
	makeNewest(wanted)
	stamps, err := t.newRestorer(root, packs).restore(ctx, wanted)
	if err == nil && len(stamps) > 0 {
		t.baseline.stamps = known.stamps.with(stamps)
	}
	return err
}
