package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
)

// viewMount is one of a View's mounts.
type viewMount struct {
	kind mountKind
	path string
	// tree is the detached mount for showTree.
	tree int
}

type mountKind int

const (
	showTree mountKind = iota
	freezeFolder
	hidePath
)

// Mount makes the view that of this process, which must be the first in its user, mount and PID namespaces, with all capabilities.
// It returns the variables that commands need. It leaves Protect and Forbid to a Guard.
func (v View) Mount() (map[string]string, error) {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	// Each mount is copied before the machine's become read-only, and before another covers its source.
	mounts, variables, err := v.prepareMounts()
	if err != nil {
		return nil, err
	}
	devices := copyDevices()
	if err := setAttributes("/", unix.AT_RECURSIVE, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV); err != nil {
		return nil, err
	}
	// The kernel refuses to move a folder that has a mount on it anywhere in the namespace. So these work although the writable
	// mounts cover them, and renaming a file across such a folder crosses no mount.
	for _, path := range v.Pin {
		if err := mountOnItself(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := errors.Join(mountProc(), mountDev(devices)); err != nil {
		return nil, err
	}
	frames, err := v.attachAll(mounts)
	if err != nil {
		return nil, err
	}
	for _, frame := range append(frames, "/dev") {
		if err := setAttributes(frame, 0, unix.MOUNT_ATTR_RDONLY); err != nil {
			return nil, err
		}
	}
	for path, content := range v.Replace {
		if err := coverFile(path, content, 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return variables, nil
}

// prepareMounts returns the mounts in the order in which they are attached. Of those with the same path, the last wins.
func (v View) prepareMounts() ([]viewMount, map[string]string, error) {
	var mounts []viewMount
	var errs []error
	add := func(source, path string, attributes uint64) {
		tree, err := copyMounts(source, attributes)
		if err == nil {
			mounts = append(mounts, viewMount{path: path, tree: tree})
		} else if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	for _, path := range v.Read {
		add(path, path, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
	}
	variables := map[string]string{}
	for _, layer := range v.Layers {
		if tree, err := layer.overlay(); err == nil {
			mounts = append(mounts, viewMount{path: layer.Path, tree: tree})
			continue
		}
		own := filepath.Join(layer.Store, "own")
		switch {
		case layer.Cover:
			errs = append(errs, os.MkdirAll(own, 0o700))
			add(own, layer.Path, 0)
		case layer.Variable != "":
			errs = append(errs, os.MkdirAll(own, 0o700))
			add(own, own, 0)
			variables[layer.Variable] = own
		}
	}
	for _, path := range v.Write {
		add(path, path, 0)
	}
	for _, path := range v.Freeze {
		mounts = append(mounts, viewMount{kind: freezeFolder, path: path})
	}
	for _, path := range v.Hide {
		mounts = append(mounts, viewMount{kind: hidePath, path: path})
	}
	slices.SortStableFunc(mounts, func(a, b viewMount) int { return cmp.Compare(a.path, b.path) }) // a folder sorts before its content
	return mounts, variables, errors.Join(errs...)
}

// attachAll returns the frames: the folders of our own that hold the way to other mounts. They are still writable.
func (v View) attachAll(mounts []viewMount) (frames []string, err error) {
	for i, m := range mounts {
		isFrame := false
		switch m.kind {
		case showTree:
			err = errors.Join(attach(m.tree, m.path), unix.Close(m.tree))
		case freezeFolder:
			isFrame, err = v.freeze(m.path)
		case hidePath:
			isFrame = slices.ContainsFunc(mounts[i+1:], func(inner viewMount) bool {
				return inner.kind == showTree && isBelow(m.path, inner.path)
			})
			err = hide(m.path, isFrame)
		}
		if err != nil {
			return nil, &os.PathError{Op: "mount", Path: m.path, Err: err}
		}
		if isFrame {
			frames = append(frames, m.path)
		}
	}
	return frames, nil
}

func hide(path string, asFrame bool) error {
	info, err := os.Stat(path)
	switch {
	case asFrame:
		return errors.Join(os.MkdirAll(path, 0o111), mount("tmpfs", path, "tmpfs", 0, "mode=111"))
	case err != nil:
		return nil // there is nothing to hide
	case info.IsDir():
		return mount("tmpfs", path, "tmpfs", unix.MS_RDONLY, "mode=0")
	}
	return coverFile(path, "", 0)
}

// maxFrozenEntries bounds the mounts for one folder. A larger one stays as it is.
const maxFrozenEntries = 2000

// freeze covers a read-only folder with one that has a mount or a link for each of its entries.
func (v View) freeze(dir string) (isFrozen bool, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) > maxFrozenEntries || !IsReadOnly(dir) || dir == "/" {
		return false, nil
	}
	links := map[string]string{}
	trees := map[string]int{}
	// What covers these must stand on a file of our own. On a mount of the machine's, it would be taken away all the same.
	var covered []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if _, isReplaced := v.Replace[path]; isReplaced || entry.Type().IsRegular() && slices.Contains(v.Hide, path) {
			covered = append(covered, path)
		} else if target, err := os.Readlink(path); err == nil {
			links[path] = target
		} else if tree, err := copyMounts(path, 0); err == nil { // it may have just gone
			trees[path] = tree
		}
	}
	errs := []error{mount("tmpfs", dir, "tmpfs", 0, "mode=755")}
	for _, path := range covered {
		errs = append(errs, unix.Mknod(path, unix.S_IFREG, 0))
	}
	for path, target := range links {
		errs = append(errs, os.Symlink(target, path))
	}
	for path, tree := range trees {
		_ = attach(tree, path) // this fails for a file that has just been replaced, which then appears empty
		errs = append(errs, unix.Close(tree))
	}
	return true, errors.Join(errs...)
}

func isBelow(dir, path string) bool { return dir != path && config.Contains(dir, path) }

// overlay returns the layer as a detached mount.
func (l Layer) overlay() (int, error) {
	if _, err := os.Stat(l.Path); err != nil {
		return noFD, err
	}
	changes := filepath.Join(l.Store, "changes")
	work := filepath.Join(l.Store, "work")
	// "volatile" leaves a mark in the work folder, which would refuse the next mount.
	if err := errors.Join(disk.RemoveAll(work), os.MkdirAll(changes, 0o700), os.MkdirAll(work, 0o700)); err != nil {
		return noFD, err
	}
	settings, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return noFD, err
	}
	defer unix.Close(settings)
	for key, path := range map[string]string{"lowerdir": l.Path, "upperdir": changes, "workdir": work} {
		// The folder is named by a descriptor, since a comma or a colon in its path would be taken for a separator.
		dir, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return noFD, err
		}
		defer unix.Close(dir)
		if err := unix.FsconfigSetString(settings, key, ownDescriptor(dir)); err != nil {
			return noFD, err
		}
	}
	// Without "volatile", the end of each turn would wait for the whole disk to be synced.
	err = errors.Join(unix.FsconfigSetFlag(settings, "userxattr"), unix.FsconfigSetFlag(settings, "volatile"),
		unix.FsconfigCreate(settings))
	if err != nil {
		return noFD, err
	}
	tree, err := unix.Fsmount(settings, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return noFD, err
	}
	// On a file system that cannot hold the changes, the mount succeeds and is read-only.
	if err := unix.Faccessat(tree, ".", unix.W_OK, 0); err != nil {
		return noFD, errors.Join(err, unix.Close(tree))
	}
	return tree, nil
}

// copyMounts returns a detached copy of the mounts at a path, with more attributes. It does not follow a link at the path's end.
func copyMounts(path string, attributes uint64) (int, error) {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE | unix.AT_SYMLINK_NOFOLLOW
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, flags)
	if err == nil && attributes != 0 {
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return noFD, &os.PathError{Op: "copy the mount of", Path: path, Err: err}
	}
	return tree, nil
}

func mountOnItself(path string) error {
	tree, err := copyMounts(path, 0)
	if err != nil {
		return err
	}
	return moveMount(tree, path)
}

// moveMount attaches a detached mount, and closes it.
func moveMount(tree int, path string) error {
	defer unix.Close(tree)
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "mount", Path: path, Err: err}
	}
	return nil
}

func setAttributes(path string, flags uint, attributes uint64) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, path, flags|unix.AT_SYMLINK_NOFOLLOW, &unix.MountAttr{Attr_set: attributes}); err != nil {
		return &os.PathError{Op: "restrict the mount of", Path: path, Err: err}
	}
	return nil
}

// coverFile mounts a read-only file with that content over another. The sandbox's own /dev/shm must be mounted.
func coverFile(path, content string, mode fs.FileMode) error {
	draft, err := os.CreateTemp(sharedMemoryFolder, "")
	if err != nil {
		return err
	}
	defer draft.Close()
	defer os.Remove(draft.Name()) // it needs a name only until it is mounted
	if _, err := draft.WriteString(content); err != nil {
		return err
	}
	if err := draft.Chmod(mode); err != nil {
		return err
	}
	tree, err := unix.OpenTree(int(draft.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return fmt.Errorf("copy the mount for %s: %w", path, err)
	}
	if err := moveMount(tree, path); err != nil {
		return err
	}
	return setAttributes(path, 0, unix.MOUNT_ATTR_RDONLY)
}
