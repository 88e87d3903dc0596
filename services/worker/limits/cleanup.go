package limits

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

const (
	// maxNamed bounds the deleted files that a note names.
	maxNamed = 5
	// fileClockLag is how far the times of files may be behind the clock.
	fileClockLag = 10 * time.Millisecond
	// deletePercent of what a turn has written is deleted.
	deletePercent = 90
)

// written is a file that a turn has written, or a folder with such files in it.
type written struct {
	root     *os.Root
	name     string
	bytes    int64
	isFile   bool
	children []*written
}

// MakeRoom is called after End, when no process of the turn's is left. If the turn was stopped for its files, it deletes most of
// what the turn has written, so that the rest can be saved and the next turn is not stopped at once. It begins with the fullest
// folder, which spares small edits. It returns a sentence on that, or "" if it has deleted nothing.
func (w *Watch) MakeRoom() string {
	if !w.stoppedForDisk {
		return ""
	}
	all := &written{}
	for _, folder := range w.turn.Folders {
		// Where agents share /tmp, one can put a link in the place of a temporary folder.
		if info, err := os.Lstat(folder); err != nil || !info.IsDir() {
			continue
		}
		root, err := os.OpenRoot(folder)
		if err != nil {
			continue
		}
		defer root.Close()
		top := writtenSince(root, w.began.Add(-fileClockLag))
		all.children = append(all.children, top)
		all.bytes += top.bytes
	}
	d := deletion{goal: all.bytes / 100 * deletePercent}
	d.delete(all)
	if d.count == 0 {
		return ""
	}
	return fmt.Sprintf("To make room, %d of the files that the turn had written were deleted (%s), beginning with %q.",
		d.count, mebibytes(d.freed), d.first)
}

// writtenSince leaves out git's own files, and what it cannot reach.
func writtenSince(root *os.Root, since time.Time) *written {
	top := &written{root: root, name: "."}
	folders := map[string]*written{".": top}
	_ = disk.Walk(root, "", func(_ *os.Root, name string, info fs.FileInfo) error {
		_, changed := disk.Identity(info)
		found := &written{root: root, name: name, isFile: !info.IsDir()}
		switch {
		case info.IsDir() && info.Name() == ".git":
			return fs.SkipDir
		case info.IsDir():
			folders[name] = found
		case !info.Mode().IsRegular() || changed < since.UnixNano():
			return nil
		default:
			found.bytes = disk.Blocks(info)
			for above := name; above != "."; {
				above = path.Dir(above)
				folders[above].bytes += found.bytes
			}
		}
		parent := folders[path.Dir(name)]
		parent.children = append(parent.children, found)
		return nil
	})
	return top
}

// deletion deletes files until it has freed its goal, in bytes.
type deletion struct {
	goal, freed int64
	count       int
	first       []string
}

func (d *deletion) delete(w *written) {
	if d.freed >= d.goal {
		return
	}
	if w.isFile && w.root.Remove(w.name) == nil {
		d.freed += w.bytes
		d.count++
		if len(d.first) < maxNamed {
			d.first = append(d.first, w.name)
		}
	}
	slices.SortFunc(w.children, func(a, b *written) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, child := range w.children {
		d.delete(child)
	}
}
