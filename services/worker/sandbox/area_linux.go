package sandbox

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/config"
)

// area is where the supervisor may act for a caller.
type area struct {
	dirs []string
	// mounts are the IDs of the sandbox's own common folders. A path would not tell its /tmp from the machine's.
	mounts []uint64
	// writableMounts adds every mount that is not read-only. It is for a supervisor that shares its callers' View.
	writableMounts bool
}

// areas are the parts of the file system that a sandbox's rules tell apart.
type areas struct{ writable, readable, packs area }

// newAreas takes the open folders that mountOwn has returned. They must stay open, or their IDs could be used again.
func newAreas(rules Rules, ownFolders []int) areas {
	writable := area{dirs: rules.Write}
	if rules.Share {
		writable.dirs = slices.Concat(rules.Write, realPaths(CommonFolders()))
	}
	for _, folder := range ownFolders {
		if id, err := mountID(folder); err == nil {
			writable.mounts = append(writable.mounts, id)
		}
	}
	readable := area{dirs: slices.Concat(writable.dirs, rules.Read, rules.Packs, rules.Public, SystemPaths()), mounts: writable.mounts}
	return areas{writable: writable, readable: readable, packs: area{dirs: rules.Packs}}
}

// open opens the file that a caller means by path, if it lies in the area. A relative path starts at base.
// If it finds another file than the caller would, that is no danger, since the check is of the open file.
func (a area) open(from caller, base, path string, flags int) (int, error) {
	flags |= unix.O_PATH | unix.O_CLOEXEC
	file, err := a.check(unix.Open(from.resolve(base, path), flags, 0))
	if err == nil {
		return file, nil
	}
	// A link with an absolute target leads back to the supervisor's mounts, where /tmp is another folder.
	if file, err := a.check(from.openInRoot(base, path, flags)); err == nil {
		return file, nil
	}
	return noFD, err
}

// check passes on the result of an open, unless the file lies outside the area.
func (a area) check(file int, err error) (int, error) {
	if err != nil {
		return noFD, err
	}
	if !a.holds(file) {
		_ = unix.Close(file)
		return noFD, unix.EACCES
	}
	return file, nil
}

func (a area) holds(file int) bool {
	if path, err := os.Readlink(ownDescriptor(file)); err == nil && config.ContainsAny(a.dirs, path) {
		return true
	}
	var fileSystem unix.Statfs_t
	if a.writableMounts && unix.Fstatfs(file, &fileSystem) == nil && fileSystem.Flags&unix.ST_RDONLY == 0 {
		return true
	}
	id, err := mountID(file)
	return err == nil && slices.Contains(a.mounts, id)
}

func mountID(file int) (uint64, error) {
	var info unix.Statx_t
	err := unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &info)
	return info.Mnt_id, err
}
