package sandbox

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Without its capabilities, root cannot work in another user's folder. So the confined process gets a mount
// namespace of its own, in which that folder is mounted with its owner and root swapped. The process has the
// owner's rights there, and what it makes is the owner's. See "ID-mapped mounts" in mount_setattr(2).

type owner struct{ user, group int }

// MapOwners moves the calling thread, which must be locked for good, to such a namespace if a folder of the rules needs one.
// It requires CAP_SYS_ADMIN outside any namespace of AddNamespaces, and a file system that can map owners. If it
// fails and was needed, Enter says so.
func MapOwners(rules Rules) {
	if !rules.Root {
		return
	}
	owners := map[string]owner{}
	for _, dir := range realPaths(slices.Concat(rules.Write, rules.Read)) {
		findOtherOwners(dir, owners)
	}
	if len(owners) > 0 && unix.Unshare(unix.CLONE_NEWNS) == nil && unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") == nil {
		_ = mountMapped(owners)
	}
}

// mountMapped mounts each folder over itself, with its owner and root swapped.
func mountMapped(owners map[string]owner) error {
	// All are copied before any is attached, since a mount cannot be mapped twice.
	trees := map[string]int{}
	for dir, owner := range owners {
		tree, err := copyTree(dir, owner)
		if err != nil {
			return err
		}
		trees[dir] = tree
	}
	for _, dir := range slices.Sorted(maps.Keys(trees)) { // a folder sorts before those in it
		if err := unix.MoveMount(trees[dir], "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return err
		}
	}
	return nil
}

// findOtherOwners adds the folders that have to be mounted to owners. Those are dir, if it is another
// user's, and each folder on the way to it that only its owner may enter.
func findOtherOwners(dir string, owners map[string]owner) {
	path := "/"
	mappedUser := 0
	for name := range strings.SplitSeq(dir, "/") {
		path = filepath.Join(path, name)
		var info unix.Stat_t
		if unix.Stat(path, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFDIR {
			return
		}
		_, isMounted := owners[path]
		needsOwner := path == dir || info.Mode&unix.S_IXOTH == 0
		if isMounted || (needsOwner && int(info.Uid) != mappedUser) {
			mappedUser = int(info.Uid)
			owners[path] = owner{user: int(info.Uid), group: int(info.Gid)}
		}
	}
}

// copyTree returns a detached copy of the mounts at dir, in which the owner's files are root's. It is closed on exec.
func copyTree(dir string, o owner) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil || o.user == 0 {
		return tree, err
	}
	mapping, err := newUserNamespace(o)
	if err != nil {
		return 0, err
	}
	defer mapping.Close()
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(mapping.Fd())}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, attributes)
}

// newUserNamespace returns a user namespace that swaps the owner and root, which is how the kernel takes a
// mapping. Only a process can make one, so it starts a child, and traces it so that it never runs.
func newUserNamespace(o owner) (*os.File, error) {
	traced := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: swapWithRoot(o.user),
		GidMappings: swapWithRoot(o.group),
		Ptrace:      true,
	}
	child, err := os.StartProcess("/proc/self/exe", []string{"agentshim-namespace"}, &os.ProcAttr{Env: []string{}, Sys: traced})
	if err != nil {
		return nil, err
	}
	defer func() {
		_ = child.Kill()
		_, _ = child.Wait()
	}()
	return os.Open("/proc/" + strconv.Itoa(child.Pid) + "/ns/user")
}

// swapWithRoot returns a mapping that swaps id and 0, and leaves all other IDs as they are.
func swapWithRoot(id int) []syscall.SysProcIDMap {
	ranges := []syscall.SysProcIDMap{
		{ContainerID: id, HostID: 0, Size: 1},
		{ContainerID: 0, HostID: id, Size: min(id, 1)},
		{ContainerID: 1, HostID: 1, Size: id - 1},
		{ContainerID: id + 1, HostID: id + 1, Size: math.MaxUint32 - id - 1},
	}
	return slices.DeleteFunc(ranges, func(r syscall.SysProcIDMap) bool { return r.Size <= 0 })
}
