package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

const executable uint32 = 0o100755

// writer puts edits into the folder. It first writes all new files to a staging folder there, so that a full disk stops it
// before anything has changed. The edits themselves are then only renames, which can be taken back.
type writer struct {
	*files
	edits   []edit
	staging string
	// undo has a function for each change so far, which takes it back.
	undo []func() error
}

// stage returns a writer that is ready to commit. After an error, nothing of it is left.
func stage(ctx context.Context, f *files, r renderer, edits []edit) (*writer, error) {
	w := &writer{files: f, edits: edits, staging: ".agentshim-" + job.NewID()}
	if err := f.root.Mkdir(w.staging, 0o700); err != nil {
		return nil, fmt.Errorf("nothing was changed, since the folder cannot be written: %w", err)
	}
	// With this, a turn that runs in the folder meanwhile does not have the staged files in its diff.
	err := f.root.WriteFile(path.Join(w.staging, ".gitignore"), []byte("*\n"), 0o600)
	if err == nil {
		err = r.each(ctx, edits, w.stageFile)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("nothing was changed: %w", err), w.discard())
	}
	return w, nil
}

func (w *writer) newPath(i int) string { return path.Join(w.staging, "new-"+strconv.Itoa(i)) }
func (w *writer) oldPath(i int) string { return path.Join(w.staging, "old-"+strconv.Itoa(i)) }

func (w *writer) discard() error { return w.root.RemoveAll(w.staging) }

func (w *writer) stageFile(i int, file rendered) error {
	if file.isLink {
		return w.root.Symlink(string(file.content), w.newPath(i))
	}
	e := w.edits[i]
	mode := fs.FileMode(0o666) // The umask takes away from this, as it does for git.
	if e.result.Mode == executable {
		mode = 0o777
	}
	if err := w.root.WriteFile(w.newPath(i), file.content, mode); err != nil || e.present == nil || !e.present.Mode().IsRegular() {
		return err
	}
	return w.root.Chmod(w.newPath(i), keptMode(e))
}

// keptMode returns the mode of the user's file, which changes only in whether it is executable.
func keptMode(e edit) fs.FileMode {
	mode := e.present.Mode().Perm()
	switch e.result.Mode {
	case e.ours.Mode:
		return mode
	case executable:
		return mode | (mode&0o444)>>2
	}
	return mode &^ 0o111
}

// commit makes all edits, or none.
func (w *writer) commit() error {
	err := w.makeEdits()
	if err == nil {
		w.removeEmptyFolders()
		return w.discard()
	}
	var undoErr error
	for _, undo := range slices.Backward(w.undo) {
		undoErr = errors.Join(undoErr, undo())
	}
	if undoErr != nil {
		return fmt.Errorf("only some files were changed (%w), and they could not all be put back (%w): the earlier ones are in %s",
			err, undoErr, path.Join(w.root.Name(), w.staging))
	}
	if _, isConflict := errors.AsType[*ConflictError](err); !isConflict {
		err = fmt.Errorf("nothing was changed: %w", err)
	}
	return errors.Join(err, w.discard())
}

// makeEdits deletes first, so that a file and a folder can take each other's place.
func (w *writer) makeEdits() error {
	for _, isDeletion := range []bool{true, false} {
		for i, e := range w.edits {
			if (e.result.Mode == 0) != isDeletion {
				continue
			}
			if err := w.makeEdit(i, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) makeEdit(i int, e edit) error {
	name := w.inRoot(e.path)
	parent, err := w.makeParent(e)
	if err != nil {
		return err
	}
	if err := w.checkUnchanged(e); err != nil {
		return err
	}
	if e.result.Mode == 0 {
		return w.rename(name, w.oldPath(i))
	}
	owner := parent
	if e.present != nil {
		owner = e.present
	}
	if err := w.giveTo(w.newPath(i), owner); err != nil {
		return err
	}
	// With a second name for the old file, the path is never without one.
	if e.present != nil && w.root.Link(name, w.oldPath(i)) == nil {
		w.undo = append(w.undo, func() error { return w.root.Rename(w.oldPath(i), name) })
		return w.root.Rename(w.newPath(i), name)
	}
	if err := w.rename(name, w.oldPath(i)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return w.rename(w.newPath(i), name)
}

func (w *writer) rename(from, to string) error {
	if err := w.root.Rename(from, to); err != nil {
		return err
	}
	w.undo = append(w.undo, func() error { return w.root.Rename(to, from) })
	return nil
}

// makeParent returns the folder of an edit's path, and creates it if need be. It fails if a link has got in the way.
func (w *writer) makeParent(e edit) (fs.FileInfo, error) {
	parent, err := w.root.Stat(".")
	dir := "."
	parts := strings.Split(w.inRoot(e.path), "/")
	for _, part := range parts[:len(parts)-1] {
		if err != nil {
			break
		}
		dir = path.Join(dir, part)
		if _, err := w.root.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			if err := w.makeFolder(dir, parent); err != nil {
				return nil, err
			}
		}
		parent, err = w.root.Lstat(dir)
		if err == nil && !parent.IsDir() {
			return nil, &ConflictError{Paths: []string{e.path}}
		}
	}
	if err == nil && !w.rights.MayWriteIn(parent) {
		return nil, fmt.Errorf("%q: %w", e.path, fs.ErrPermission)
	}
	return parent, err
}

func (w *writer) makeFolder(dir string, parent fs.FileInfo) error {
	if !w.rights.MayWriteIn(parent) {
		return fmt.Errorf("%q: %w", dir, fs.ErrPermission)
	}
	if err := w.root.Mkdir(dir, 0o777); err != nil {
		return err
	}
	w.undo = append(w.undo, func() error { return w.root.Remove(dir) })
	return w.giveTo(dir, parent)
}

// giveTo keeps a worker that runs as root from leaving files of its own in another user's folder.
func (w *writer) giveTo(name string, like fs.FileInfo) error {
	if os.Geteuid() != 0 || disk.IsOwn(like) {
		return nil
	}
	_, user, group := disk.Ownership(like)
	return w.root.Lchown(name, int(user), int(group))
}

// checkUnchanged fails if somebody has written the path since it was merged. A folder without files counts as nothing.
func (w *writer) checkUnchanged(e edit) error {
	name := w.inRoot(e.path)
	now, err := w.root.Lstat(name)
	isUnchanged := false
	switch {
	case errors.Is(err, fs.ErrNotExist):
		isUnchanged = e.present == nil
	case err != nil:
		return err
	case e.present != nil:
		isUnchanged = os.SameFile(now, e.present) && now.Size() == e.present.Size() && now.ModTime().Equal(e.present.ModTime())
	case now.IsDir():
		if isUnchanged, err = w.holdsOnly(name, func(string) bool { return false }); err != nil {
			return err
		}
	}
	if !isUnchanged {
		return &ConflictError{Paths: []string{e.path}}
	}
	return nil
}

// removeEmptyFolders removes those that the deletions have emptied, as git does.
func (w *writer) removeEmptyFolders() {
	for _, e := range w.edits {
		if e.result.Mode != 0 {
			continue
		}
		for dir := path.Dir(w.inRoot(e.path)); dir != "."; dir = path.Dir(dir) {
			// A file or a link may have taken the folder's place.
			reached, info, _ := w.walk(dir)
			if reached != dir || info == nil || !info.IsDir() || w.root.Remove(dir) != nil {
				break
			}
		}
	}
}
