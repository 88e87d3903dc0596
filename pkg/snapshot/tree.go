package snapshot

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
)

// Tree is a folder on this disk that can be saved and restored. It remembers what is stored, so a save writes only what has changed.
// Whatever links the folder holds, nothing outside Anchor is read or written. A Tree is not safe for concurrent use.
type Tree struct {
	Blobs blob.Store
	// Owner owns the tree's blobs.
	Owner string
	// Anchor is a folder that an agent cannot replace, and Dir is the tree's path inside it.
	Anchor, Dir string
	// Logs says that the files mostly grow at their end. Only the new bytes of such a file are then stored.
	Logs bool
	// LeaveOut has the names of folders that can be rebuilt. They are not stored, unless a Scan is told to keep them.
	LeaveOut []string
	// Only, if set, has patterns for the names at the top of the folder that belong to the tree.
	Only []string
	// Skip, if set, names the paths that are no part of the tree.
	Skip func(path string, isDir bool) bool
	// MaxBytes, unless it is zero, limits the sum of the files' sizes.
	MaxBytes int64

	baseline baseline
}

// baseline is what the next scan compares the folder with. It is zero until the tree is saved, restored or compared.
type baseline struct {
	manifest Manifest
	// stamps say how the stored files looked on this disk. A file without a stamp may have changed.
	stamps map[string]stamp
}

// Scan walks the folder, and finds what has changed. The caller must close the result.
// It skips sockets, pipes and devices, which hold no data, and each folder that LeaveOut names, unless keep returns true for its path.
func (t *Tree) Scan(_ context.Context, keep func(dir string) bool) (*Scan, error) {
	root, err := t.open()
	if err != nil {
		return nil, err
	}
	scan := &Scan{tree: t, root: root, stamps: make(map[string]stamp, len(t.baseline.stamps))}
	if err := scan.walk(keep); err != nil {
		scan.Close()
		return nil, err
	}
	return scan, nil
}

// Save stores what has changed since the last Save or Restore, which must have ended at chain.
// If there was neither, or if the chain has grown wasteful, it stores everything as a new chain.
func (t *Tree) Save(ctx context.Context, layers Layers) (Saved, error) {
	scan, err := t.Scan(ctx, func(string) bool { return false })
	if err != nil {
		return Saved{}, err
	}
	defer scan.Close()
	return scan.Save(ctx, layers)
}

// These say what Restore does with the folders that a save leaves out.
const (
	DeleteLeftOut = false
	KeepLeftOut   = true
)

// Restore makes the folder hold exactly what chain does, except that KeepLeftOut spares the folders that a save leaves out.
// Files that are already right stay in place, so restoring a folder that is only a little behind costs little.
func (t *Tree) Restore(ctx context.Context, layers Layers, keepLeftOut bool) error {
	t.baseline = baseline{}
	manifest, reader, err := Load(ctx, t.Blobs, layers.Chain)
	if err != nil {
		return err
	}
	root, err := t.open()
	if err != nil {
		return err
	}
	defer root.Close()

	r := restorer{root: root, manifest: manifest, reader: reader}
	spare := func(path string, info fs.FileInfo) bool { return keepLeftOut && t.mayLeaveOut(path, info) }
	if err := r.restore(ctx, spare); err != nil {
		return err
	}
	stamps, err := t.stampStoredFiles(root, manifest)
	if err != nil {
		return err
	}
	t.baseline = baseline{manifest: manifest, stamps: stamps}
	return nil
}

// stampStoredFiles returns the stamps of a manifest's files, which have just been restored.
func (t *Tree) stampStoredFiles(root *os.Root, manifest Manifest) (map[string]stamp, error) {
	stamps := make(map[string]stamp, len(manifest))
	err := disk.Walk(root, "", func(dir *os.Root, path string, info fs.FileInfo) error {
		if manifest[path] == nil {
			return fs.SkipDir
		}
		s := stampOf(info)
		stamps[path] = s
		if !t.Logs || !info.Mode().IsRegular() {
			return nil
		}
		return withFile(dir, info.Name(), info.Mode(), func(file *os.File) error {
			stamps[path] = s.withTail(file)
			return nil
		})
	})
	return stamps, err
}

// Compare makes the next Scan compare the folder with chain. Unlike Restore, it leaves the folder as it is.
func (t *Tree) Compare(ctx context.Context, layers Layers) error {
	manifest, _, err := Load(ctx, t.Blobs, layers.Chain)
	if err != nil {
		return err
	}
	t.baseline = baseline{manifest: manifest}
	return nil
}

// open opens the tree's folder, and creates it if it is missing.
func (t *Tree) open() (*os.Root, error) {
	anchor, err := os.OpenRoot(t.Anchor)
	if err != nil {
		return nil, err
	}
	defer anchor.Close()
	if dir, err := anchor.OpenRoot(t.Dir); err == nil {
		return dir, nil
	}
	if err := anchor.MkdirAll(t.Dir, 0o700); err != nil {
		return nil, err
	}
	return anchor.OpenRoot(t.Dir)
}

// includes reports whether Only lets a path belong to the tree. A deeper path passes, since a walk has passed its top folder.
func (t *Tree) includes(name string) bool {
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
	if !info.IsDir() || !slices.Contains(t.LeaveOut, info.Name()) {
		return false
	}
	return !slices.Contains(strings.Split(strings.ToLower(path), "/"), ".git")
}
