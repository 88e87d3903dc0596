package pack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/disk"
)

const maxFiles = 1_000_000

// Scan is a tree as it is on disk now, beside what is stored of it.
type Scan struct {
	// LeftOut are the folders that can be rebuilt, and were not looked into.
	LeftOut []string

	tree             *Tree
	root             *os.Root
	git              *gitRules
	stamps           map[string]stamp
	size             int64
	changed, deleted []string
}

// Scan walks the tree. It leaves out sockets, pipes and devices, which hold no data.
func (t *Tree) Scan() (*Scan, error) {
	root, err := t.open()
	if err != nil {
		return nil, err
	}
	s := &Scan{tree: t, root: root, git: newGitRules(root), stamps: make(map[string]stamp, len(t.stamps))}
	err = disk.Walk(root, "", func(_ *os.Root, at string, info fs.FileInfo) error {
		if !t.includes(at) {
			return fs.SkipDir
		}
		if t.mayLeaveOut(at, info) && !s.git.tracks(at+"/") {
			s.LeftOut = append(s.LeftOut, at)
			return fs.SkipDir
		}
		if info.Mode().Type()&^keptModeBits == 0 {
			now := stampOf(info)
			before, known := t.stamps[at]
			if now.tail = before.tail; !known || before != now {
				s.changed = append(s.changed, at)
			}
			s.stamps[at], s.size = now, s.size+now.size
		}
		if len(s.stamps) > maxFiles {
			return fmt.Errorf("it holds more than %d files", maxFiles)
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	for at := range t.stored {
		if _, ok := s.stamps[at]; !ok {
			s.deleted = append(s.deleted, at)
		}
	}
	slices.Sort(s.changed)
	slices.Sort(s.LeftOut)
	return s, nil
}

// Close lets go of the folder.
func (s *Scan) Close() { _ = s.root.Close() }

func (t *Tree) includes(at string) bool {
	return len(t.Only) == 0 || strings.Contains(at, "/") || slices.ContainsFunc(t.Only, func(pattern string) bool {
		matches, _ := path.Match(pattern, at) // a bad pattern matches nothing, and the empty transcript is reported
		return matches
	})
}

// A branch may well be called venv, so nothing inside .git is left out.
func (t *Tree) mayLeaveOut(at string, info fs.FileInfo) bool {
	return info.IsDir() && slices.Contains(t.LeaveOut, info.Name()) && !isInGitDir(at)
}

func isInGitDir(at string) bool { return strings.Contains("/"+strings.ToLower(at)+"/", "/.git/") }

// Changes returns the files that differ from the stored ones, as git would see them, with up to
// limit bytes of contents. It must be called before Save.
func (s *Scan) Changes(ctx context.Context, limit int64) (set diff.Set, err error) {
	reader := newReader(ctx, s.tree.Bus)
	for _, at := range slices.Sorted(slices.Values(slices.Concat(s.changed, s.deleted))) {
		now, exists := s.stamps[at]
		stored, size := s.tree.stored[at], now.size
		if exists = exists && !now.mode.IsDir(); stored != nil && stored.Mode.IsDir() {
			stored = nil
		}
		if stored == nil && !exists || isInGitDir(at) || s.git.ignores(at) {
			continue
		}
		if stored != nil {
			size += stored.Size()
		}
		if size > limit {
			set.TooLarge = append(set.TooLarge, at)
			continue
		}
		change := diff.Change{Path: at}
		if exists {
			if change.After, err = s.read(at, now); err != nil {
				return set, err
			}
		}
		if change.Before, err = reader.version(stored, change.After); err != nil {
			return set, err
		}
		count := len(set.Changes)
		if set.Add(change); len(set.Changes) > count {
			limit -= size
		}
	}
	return set, nil
}

func (s *Scan) read(at string, now stamp) (*diff.Version, error) {
	version := &diff.Version{Mode: diff.ModeOf(now.mode), Content: make([]byte, now.size)}
	return version, reach(s.root, path.Dir(at), s.stamps, func() error {
		if version.Mode == diff.Symlink {
			target, err := s.root.Readlink(at)
			version.Content = []byte(target)
			return err
		}
		return readFile(s.root, at, now.mode, func(file *os.File) error {
			_, err := io.ReadFull(file, version.Content)
			return err
		})
	})
}

// version does not fetch a file that was only touched, and so is the same as it is now.
func (r *Reader) version(stored *File, now *diff.Version) (_ *diff.Version, err error) {
	if stored == nil {
		return nil, nil
	}
	version := &diff.Version{Mode: diff.ModeOf(stored.Mode)}
	if now != nil && stored.Mode.IsRegular() && stored.Size() == int64(len(now.Content)) && stored.matches(bytes.NewReader(now.Content)) {
		version.Content = now.Content
	} else {
		version.Content, err = r.Bytes(stored)
	}
	return version, err
}

func largest(stamps map[string]stamp) string {
	sizes := map[string]int64{}
	for at, s := range stamps {
		top, _, _ := strings.Cut(at, "/")
		sizes[top] += s.size
	}
	tops := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	tops = tops[:min(len(tops), 3)]
	for i, top := range tops {
		tops[i] = fmt.Sprintf("%q (%d MiB)", top, sizes[top]>>20)
	}
	return strings.Join(tops, ", ")
}
