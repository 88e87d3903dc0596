package snapshot

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/parallel"
)

// restorer makes some paths of a folder match stored files.
type restorer struct {
	tree    *Tree
	root    *os.Root
	packs   *packSet
	folders *unlocker
	// setsTimes also corrects the time of a file whose content is right already.
	setsTimes bool
	// own and untouched are for git's index. A path that is not in own is its base's, if it is restored or is in untouched.
	own       manifest
	untouched *node

	// mu guards the results: the nodes of the restored paths, with nil for the deleted ones, and the ends of logs.
	mu      sync.Mutex
	stamps  map[string]*node
	logEnds map[string]logEnd
}

func (t *Tree) newRestorer(root *os.Root, packs *packSet) *restorer {
	return &restorer{
		tree:    t,
		root:    root,
		packs:   packs,
		folders: newUnlocker(root, 0o700),
		stamps:  map[string]*node{},
		logEnds: map[string]logEnd{},
	}
}

// restore gives each path its file, or deletes it if that is nil, and returns their nodes.
func (r *restorer) restore(ctx context.Context, wanted manifest) (map[string]*node, error) {
	targets, err := r.restoreFolders(ctx, wanted)
	if err == nil {
		err = r.restoreTargets(ctx, targets)
	}
	return r.stamps, errors.Join(err, r.folders.relock())
}

// restoreFolders makes the folders, deletes what is not wanted or has the wrong type, and returns what is left to do.
func (r *restorer) restoreFolders(ctx context.Context, wanted manifest) ([]target, error) {
	files := &opener{root: r.root}
	defer files.close()
	var targets []target
	created := map[string]bool{}
	for _, path := range sortedPaths(wanted) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		file := wanted[path]
		var present *node
		var err error
		if !created[folderOf(path)] {
			present, err = r.clearWay(ctx, files, path, file)
		}
		switch {
		case err != nil:
			return nil, err
		case file == nil:
			r.stamps[path] = nil
		case file.Mode.IsDir():
			created[path] = present == nil
			if err := r.restoreFolder(files, target{File: file, present: present}); err != nil {
				return nil, err
			}
		default:
			targets = append(targets, target{File: file, present: present})
		}
	}
	return targets, nil
}

// clearWay deletes what is at a path, unless it has the type of the wanted file. In that case it returns it.
func (r *restorer) clearWay(ctx context.Context, files *opener, path string, file *File) (*node, error) {
	folder := folderOf(path)
	if err := r.folders.unlock(folder); err != nil {
		if file == nil && isGone(err) {
			return nil, nil
		}
		return nil, err
	}
	present, err := files.stamp(path)
	switch {
	case isGone(err):
		return nil, nil
	case err != nil:
		return nil, err
	case file != nil && file.Mode.Type() == present.stamp.mode.Type():
		return present, nil
	}
	var spare func(string, bool) bool
	if file == nil && r.tree.Skip != nil {
		spare = func(inner string, isDir bool) bool { return r.tree.Skip(join(folder, inner), isDir) }
	}
	dir, name, err := files.folderOf(path)
	if err != nil {
		return nil, err
	}
	return nil, disk.Prune(ctx, dir, name, spare)
}

// restoreFolder leaves the folder's mode to the end, since it may forbid any change inside.
func (r *restorer) restoreFolder(files *opener, t target) error {
	r.stamps[t.Path] = &node{stamp: stamp{mode: t.Mode}}
	if t.present == nil || t.present.stamp.mode != t.Mode {
		r.folders.modes[t.Path] = t.Mode
	}
	if t.present != nil {
		return nil
	}
	dir, name, err := files.folderOf(t.Path)
	if err != nil {
		return err
	}
	return dir.Mkdir(name, 0o700)
}

func (r *restorer) restoreTargets(ctx context.Context, targets []target) error {
	// A base and a chain may use one name for different groups of hard links.
	type group struct {
		name    string
		content digest
	}
	firstNames := map[group]string{}
	links := map[string][]target{}
	var plain, gitIndexes []target
	for _, t := range targets {
		key := group{name: t.HardLink, content: t.content.last().digest()}
		switch {
		case t.HardLink != "" && firstNames[key] != "":
			links[firstNames[key]] = append(links[firstNames[key]], t)
		case len(baseOfGitIndex(t.File).extents) > 0:
			gitIndexes = append(gitIndexes, t)
		default:
			plain = append(plain, t)
			if t.HardLink != "" {
				firstNames[key] = t.Path
			}
		}
	}
	if err := r.restoreFiles(ctx, plain); err != nil {
		return err
	}
	files := &opener{root: r.root}
	defer files.close()
	for first, others := range links {
		if err := r.restoreHardLinks(ctx, files, first, others); err != nil {
			return err
		}
	}
	for _, t := range gitIndexes {
		if err := r.restoreGitIndex(ctx, files, t); err != nil {
			return err
		}
	}
	return nil
}

// restoreFiles gives each goroutine a long run of a pack, which it reads in order.
func (r *restorer) restoreFiles(ctx context.Context, targets []target) error {
	const runBytes = 8 << 20
	slices.SortStableFunc(targets, func(a, b target) int { return inStoredOrder(a.File, b.File) })
	runs := splitIntoRuns(targets, runBytes, func(t target) int64 { return t.content.last().Length })
	return parallel.Each(ctx, r.tree.newPool(), runs, func(run []target) error {
		files := &opener{root: r.root}
		defer files.close()
		reader := newContentReader(ctx, r.packs)
		for _, t := range run {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := r.restoreFile(ctx, files, reader, t); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *restorer) restoreFile(ctx context.Context, files *opener, reader *contentReader, t target) error {
	isOnDisk := t.isOnDisk(ctx, files)
	dir, name, err := files.folderOf(t.Path)
	if err != nil {
		return err
	}
	switch {
	case isOnDisk:
		err = t.mend(dir, name, r.setsTimes)
	case ctx.Err() != nil: // The file may be right, and was only not read to its end.
		err = context.Cause(ctx)
	default:
		err = t.create(ctx, dir, name, reader)
	}
	if err != nil {
		return err
	}
	return r.stamp(files, t.Path)
}

func (r *restorer) restoreHardLinks(ctx context.Context, files *opener, first string, others []target) error {
	linked := []string{first}
	for _, t := range others {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if t.present != nil {
			if err := r.root.Remove(t.Path); err != nil {
				return err
			}
		}
		if r.root.Link(first, t.Path) == nil {
			linked = append(linked, t.Path)
			continue
		}
		// A disk that has no hard links, or no more for this file, gets a copy.
		if err := r.restoreFile(ctx, files, newContentReader(ctx, r.packs), target{File: t.File}); err != nil {
			return err
		}
	}
	// Each link has changed the stamp that all the names share.
	if err := r.stamp(files, first); err != nil {
		return err
	}
	for _, path := range linked {
		r.stamps[path] = r.stamps[first]
	}
	return nil
}

// stamp records how a restored file looks.
func (r *restorer) stamp(files *opener, path string) error {
	n, err := files.stamp(path)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stamps[path] = n
	if !r.tree.Logs || !n.isRegular() {
		return nil
	}
	return files.withFile(path, n.stamp.mode, func(file *os.File) error {
		r.logEnds[path] = endOf(file, n.stamp.inode, n.stamp.size)
		return nil
	})
}
