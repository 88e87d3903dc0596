package snapshot

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/parallel"
)

// maxFiles bounds the files and folders that a tree saves.
const maxFiles = 1_000_000

// Tree is a folder on this disk that can be saved and restored. It remembers what is stored, so a save writes only what has changed.
// Whatever links the folder holds, nothing outside Anchor is read or written. A Tree is not safe for concurrent use.
// Its methods stop soon after their context ends, and may then be called again.
type Tree struct {
	Blobs blob.Store
	// Owner owns the blobs that the next save writes. Earlier packs of the chain may have other owners.
	Owner string
	// Anchor is a folder that an agent cannot replace, and Dir is the tree's path inside it.
	Anchor, Dir string
	// Logs says that the files mostly grow at their end. Only the new bytes of such a file are then stored.
	Logs bool
	// LeaveOut has the names of folders that can be rebuilt. They are not stored, unless git would track something in them.
	LeaveOut []string
	// Only, if set, has patterns for the names at the top of the folder that belong to the tree. A restore deletes the others.
	Only []string
	// Skip, if set, names the paths that are no part of the tree, and are neither saved nor deleted. It is called concurrently.
	Skip func(path string, isDir bool) bool
	// MaxBytes, unless it is zero, limits the contents that are stored for the tree itself.
	// What it shares with its bases does not count, nor do holes, and a file with several names counts once.
	MaxBytes int64

	baseline baseline
	marks    marks
	// lastBase is the baseline of SaveBase, which takes other files than a save does.
	lastBase baseline
}

// baseline is what the next scan compares the folder with. It is zero until the tree is marked, saved, restored or compared.
type baseline struct {
	layers Layers
	// own is the manifest of the layers' chain.
	own manifest
	// stamps say how the stored files looked on this disk. A file that own lacks is as its base has it.
	stamps *node
	// isAssumed says that the stamps have yet to be checked against the bases, which may lack some of the files or have more.
	isAssumed bool
	// logEnds is only kept for Tree.Logs.
	logEnds map[string]logEnd
}

// hasBasesOf reports whether the stamps hold for the bases of these layers. Those of a fresh checkout hold for any.
func (b baseline) hasBasesOf(layers Layers) bool {
	return b.layers.hasBasesOf(layers) || b.isAssumed && b.layers.Chain.Head == nil
}

func (b baseline) isAt(layers Layers) bool {
	return b.own != nil && haveSameHead(b.layers.Chain, layers.Chain) && b.hasBasesOf(layers)
}

// Compare makes the next save go on from these layers, by comparing the folder with them. Unlike Restore, it changes no file.
// That save reads every file, unless the tree was last saved to or restored from just these layers.
func (t *Tree) Compare(ctx context.Context, layers Layers) error {
	if t.baseline.isAt(layers) && t.baseline.layers.hasBasesOf(layers) {
		return nil
	}
	own, all, err := newPackSet(t.Blobs, layers).readAll(ctx)
	if err != nil {
		return err
	}
	unseen := make(map[string]*node, len(all))
	for path, file := range all {
		unseen[path] = &node{stamp: unknownStamp(file.Mode)}
	}
	t.baseline = baseline{layers: layers, own: own, stamps: (*node)(nil).with(unseen)}
	return nil
}

// open opens the tree's folder, and creates it if it is missing.
func (t *Tree) open() (*os.Root, error) {
	return t.openOrMake(func(anchor *os.Root) error { return anchor.MkdirAll(t.Dir, 0o700) })
}

// openToRestore also replaces a link or a file that is in the folder's place. A save must not, since it would store the tree as empty.
func (t *Tree) openToRestore() (*os.Root, error) {
	return t.openOrMake(func(anchor *os.Root) error { return disk.MakeFolder(anchor, filepath.ToSlash(t.Dir)) })
}

func (t *Tree) openOrMake(makeFolder func(anchor *os.Root) error) (*os.Root, error) {
	anchor, err := os.OpenRoot(t.Anchor)
	if err != nil {
		return nil, err
	}
	defer anchor.Close()
	if dir, err := anchor.OpenRoot(t.Dir); err == nil {
		return dir, nil
	}
	if err := makeFolder(anchor); err != nil {
		return nil, err
	}
	return anchor.OpenRoot(t.Dir)
}

// newPool returns the helpers for one operation. Logs are few and small, so helpers would only delay a turn.
func (t *Tree) newPool() parallel.Pool {
	if t.Logs {
		return nil
	}
	return parallel.NewPool()
}

func (t *Tree) skips(path string, info fs.FileInfo) bool {
	return t.Skip != nil && t.Skip(path, info.IsDir())
}

// includes reports whether Only and Skip let a path belong to the tree, given that its folder does.
func (t *Tree) includes(name string, info fs.FileInfo) bool {
	if t.skips(name, info) {
		return false
	}
	if len(t.Only) == 0 || strings.Contains(name, "/") {
		return true
	}
	return slices.ContainsFunc(t.Only, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // A bad pattern matches nothing, which callers see as an empty tree.
		return matches
	})
}

// mayLeaveOut reports whether LeaveOut names a folder. Nothing inside .git is left out, because a branch may well be called venv.
func (t *Tree) mayLeaveOut(path string, info fs.FileInfo) bool {
	return info.IsDir() && slices.Contains(t.LeaveOut, info.Name()) && !inGitFolder(path)
}
