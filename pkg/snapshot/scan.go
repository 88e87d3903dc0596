package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
)

const maxFiles = 1_000_000

// Scan is a tree as it is on disk now, beside what is stored of it.
type Scan struct {
	// LeftOut are the folders that can be rebuilt, and were not looked into.
	LeftOut []string

	tree             *Tree
	root             *os.Root
	stamps           map[string]stamp
	size             int64
	changed, deleted []string
}

// Scan walks the tree. It leaves out sockets, pipes and devices, which hold no data.
// It also leaves out each folder that LeaveOut names, unless keep says yes to its path.
func (t *Tree) Scan(keep func(dir string) bool) (*Scan, error) {
	root, err := t.open()
	if err != nil {
		return nil, err
	}
	s := &Scan{tree: t, root: root, stamps: make(map[string]stamp, len(t.stamps))}
	err = disk.Walk(root, "", func(_ *os.Root, at string, info fs.FileInfo) error {
		if !t.includes(at) {
			return fs.SkipDir
		}
		if t.mayLeaveOut(at, info) && !keep(at) {
			s.LeftOut = append(s.LeftOut, at)
			return fs.SkipDir
		}
		if info.Mode().Type()&^keptModeBits == 0 {
			now := stampOf(info)
			before, known := t.stamps[at]
			now.tail = before.tail
			if !known || before != now {
				s.changed = append(s.changed, at)
			}
			s.stamps[at] = now
			s.size = s.size + now.size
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

// Changed returns the paths that may differ from the stored ones, deleted ones too.
func (s *Scan) Changed() []string { return slices.Concat(s.changed, s.deleted) }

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
