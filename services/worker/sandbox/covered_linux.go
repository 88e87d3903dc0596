package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/config"
)

// A workspace or a CLI may lie in the machine's /tmp, which the process's own covers. Such paths are mounted again
// where they were. Landlock's rule for /tmp then applies to them too, so the mounts themselves have to keep the
// rules: only what is granted comes back, and it is read-only unless it may be written.

// covered is what the rules grant in the folders that are about to be covered.
type covered struct {
	// frames are the folders that become empty, read-only file systems, which hold the way to each tree and link.
	frames map[string]bool
	// trees has a detached copy of the mounts at each path. It is closed on exec.
	trees map[string]int
	// links has the target of each path that is, or leads through, a symbolic link.
	links map[string]string
}

// saveCovered copies the granted paths that mountCommon and putBack are going to cover.
func saveCovered(rules Rules) (*covered, error) {
	c := &covered{frames: map[string]bool{}, trees: map[string]int{}, links: map[string]string{}}
	common := realPaths([]string{tmpFolder, sharedMemoryFolder})
	// The folder that holds Temp holds the other conversations' /tmp too, and before version 9 Landlock would let a
	// process connect to the sockets there.
	if temps := filepath.Dir(rules.Own.Temp); temps != "/" && !config.ContainsAny(common, temps) {
		c.frames[temps] = true
	}
	hidden := slices.AppendSeq(slices.Clone(common), maps.Keys(c.frames))

	writable := realPaths(rules.Write)
	readable := realPaths(slices.Concat(rules.Read, rules.Packs))
	for _, path := range rules.publicPaths() {
		if config.ContainsAny(hidden, path) {
			readable = append(readable, rules.publicParts(path)...)
		}
	}
	// What is writable comes first, since it stays so whatever other rule names it.
	slices.Sort(writable)
	slices.Sort(readable)
	var saved []string
	for i, path := range slices.Concat(writable, readable) {
		if _, err := os.Stat(path); err != nil || !config.ContainsAny(hidden, path) || config.ContainsAny(saved, path) {
			continue
		}
		if err := c.saveTree(path, i < len(writable)); err != nil {
			return nil, &os.PathError{Op: "copy the mount of", Path: path, Err: err}
		}
		saved = append(saved, path)
	}
	for _, path := range slices.Concat(rules.Write, rules.Read, rules.Packs, rules.Public, linksIn(rules.Mixed, hidden)) {
		path = filepath.Clean(path)
		if target := config.RealPath(path); target != path && config.ContainsAny(hidden, path) && !config.ContainsAny(saved, path) {
			c.links[path] = target
		}
	}
	for _, path := range slices.AppendSeq(saved, maps.Keys(c.links)) {
		c.addFrame(common, path)
	}
	return c, nil
}

func (c *covered) saveTree(path string, isWritable bool) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	c.trees[path] = tree
	if isWritable {
		return nil
	}
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// addFrame makes a frame of /tmp/a for the path /tmp/a/b. The process could otherwise rename that folder, with the mounts in it.
func (c *covered) addFrame(common []string, path string) {
	for _, dir := range common {
		below, isBelow := strings.CutPrefix(path, dir+"/")
		top, _, isDeep := strings.Cut(below, "/")
		if isBelow && isDeep && c.links[filepath.Join(dir, top)] == "" {
			c.frames[filepath.Join(dir, top)] = true
		}
	}
}

// linksIn returns the symbolic links in those mixed folders that are hidden. publicParts leaves links out.
func linksIn(mixed map[string]bool, hidden []string) []string {
	var links []string
	for dir := range mixed {
		if !config.ContainsAny(hidden, dir) {
			continue
		}
		entries, _ := os.ReadDir(dir) // if this fails, nothing in the folder is granted
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				links = append(links, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return links
}

// putBack mounts the frames, and puts the trees and links in their old places.
func (c *covered) putBack() error {
	var frames []int
	for dir := range c.frames {
		frame, err := mountFrame(dir)
		if err != nil {
			return err
		}
		frames = append(frames, frame)
	}
	for _, path := range slices.Sorted(maps.Keys(c.trees)) { // a folder sorts before those in it
		if err := attach(c.trees[path], path); err != nil {
			return &os.PathError{Op: "mount", Path: path, Err: err}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.links)) {
		// A link that cannot be made lies below another link, or names nothing that the process may read.
		if !config.ContainsAny(slices.Collect(maps.Keys(c.links)), filepath.Dir(path)) {
			_ = os.MkdirAll(filepath.Dir(path), 0o755)
			_ = os.Symlink(c.links[path], path)
		}
	}
	for _, frame := range frames {
		if err := unix.MountSetattr(frame, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	return nil
}

// mountFrame returns the new mount as an open file, since a tree may come to cover its path. It is closed on exec.
func mountFrame(dir string) (int, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return noFD, err
	}
	if err := mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
		return noFD, err
	}
	return unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
}

// attach mounts a tree at path, which it first makes if that is missing.
func attach(tree int, path string) error {
	var info unix.Stat_t
	if err := unix.Fstat(tree, &info); err != nil {
		return err
	}
	if info.Mode&unix.S_IFMT == unix.S_IFDIR {
		_ = os.MkdirAll(path, 0o755) // if this fails, so does the mount
	} else {
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = unix.Mknod(path, unix.S_IFREG|0o644, 0)
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
