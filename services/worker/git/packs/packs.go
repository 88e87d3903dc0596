// Package packs shares git's pack files between folders. A pack never changes once it has its name, so a hard link to it
// stays valid whatever becomes of the folder that it came from.
package packs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Dir is a folder of packs, such as .git/objects/pack. It need not exist.
type Dir string

// In returns the folder of packs of a git directory.
func In(gitDir string) Dir { return Dir(filepath.Join(gitDir, "objects", "pack")) }

// These are the files of a pack. Git sees a pack once it has an index, so that is added last and removed first.
// A promisor file says that the remote has what the pack's objects refer to.
const (
	promisorSuffix = ".promisor"
	packSuffix     = ".pack"
	indexSuffix    = ".idx"
)

func (d Dir) file(name, suffix string) string { return filepath.Join(string(d), name+suffix) }

// Exists reports whether the folder is there.
func (d Dir) Exists() bool {
	_, err := os.Stat(string(d))
	return err == nil
}

// Names lists the packs, in order.
func (d Dir) Names() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if name, isIndex := strings.CutSuffix(entry.Name(), indexSuffix); isIndex && strings.HasPrefix(name, "pack-") {
			names = append(names, name)
		}
	}
	return names, err
}

// Link adds packs of another folder, as hard links or else as copies. It skips those that are here already.
func (d Dir) Link(from Dir, names []string) error {
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return err
	}
	return d.LinkIfExists(from, names)
}

// LinkIfExists is Link for a folder that may have been deleted, and then has to stay so.
func (d Dir) LinkIfExists(from Dir, names []string) error {
	for _, name := range names {
		for _, suffix := range []string{promisorSuffix, packSuffix, indexSuffix} {
			err := linkOrCopy(from.file(name, suffix), d.file(name, suffix))
			isOptional := suffix == promisorSuffix && errors.Is(err, fs.ErrNotExist)
			if err != nil && !isOptional {
				return err
			}
		}
	}
	return nil
}

// LinkAll adds all the packs of another folder, and returns their names.
func (d Dir) LinkAll(from Dir) ([]string, error) {
	names, err := from.Names()
	if err != nil {
		return nil, err
	}
	return names, d.Link(from, names)
}

func linkOrCopy(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return nil
	}
	if err := os.Link(from, to); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	partial, err := os.CreateTemp(filepath.Dir(to), "tmp_")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o444), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), to)
}

// Remove deletes packs.
func (d Dir) Remove(names []string) error {
	for _, name := range names {
		for _, suffix := range []string{indexSuffix, packSuffix, promisorSuffix} {
			if err := os.Remove(d.file(name, suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// KeepOnly deletes all other packs.
func (d Dir) KeepOnly(keep []string) error {
	names, err := d.Names()
	if err != nil {
		return err
	}
	return d.Remove(Without(names, keep))
}

// Without returns the names that are not among the others.
func Without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// IsPartial reports whether the packs may refer to blobs that none of them has.
func (d Dir) IsPartial() bool {
	found, _ := fs.Glob(os.DirFS(string(d)), "*"+promisorSuffix) // The pattern is valid.
	return len(found) > 0
}

// MarkPartial tells git that the remote has whatever these packs refer to.
func (d Dir) MarkPartial(names []string) error {
	for _, name := range names {
		marker, err := os.OpenFile(d.file(name, promisorSuffix), os.O_CREATE|os.O_RDONLY, 0o444)
		if err != nil {
			return err
		}
		if err := marker.Close(); err != nil {
			return err
		}
	}
	return nil
}

// maxUnmerged is how many packs are not worth merging.
const maxUnmerged = 8

// ToMerge returns the packs that should become one, so that each of the rest is at least twice as large as all smaller
// ones together. That keeps the number of packs logarithmic, and seldom rewrites a large one.
func (d Dir) ToMerge() ([]string, error) {
	names, err := d.Names()
	if err != nil || len(names) <= maxUnmerged {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, name := range names {
		info, err := os.Stat(d.file(name, packSuffix))
		if err != nil {
			return nil, err
		}
		sizes[name] = info.Size()
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
	return names[:countToMerge(slices.Sorted(maps.Values(sizes)))], nil
}

// countToMerge takes the sizes in order.
func countToMerge(sizes []int64) (count int) {
	var smaller int64
	for i, size := range sizes {
		if size < 2*smaller {
			count = i + 1
		}
		smaller += size
	}
	return count
}
