package sandbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// caller is the thread that has made a supervised call, as the supervisor sees it through /proc.
type caller struct {
	// dir is the thread's folder in /proc.
	dir    string
	memory *os.File
}

// openCaller opens the memory of a call's thread. Close it after use.
func openCaller(n *notification) (caller, error) {
	dir := "/proc/" + strconv.Itoa(int(n.pid))
	memory, err := os.Open(dir + "/mem")
	return caller{dir: dir, memory: memory}, err
}

func (c caller) close() { _ = c.memory.Close() }

// cwd and descriptor return our paths to the caller's working directory and to one of its open files.
func (c caller) cwd() string                { return c.dir + "/cwd" }
func (c caller) descriptor(fd int32) string { return c.dir + "/fd/" + strconv.Itoa(int(fd)) }

// base returns our path to where a call's relative path starts. position is that of its folder argument, or absent.
func (c caller) base(n *notification, position int) string {
	if position == absent || int32(n.arguments[position]) == unix.AT_FDCWD {
		return c.cwd()
	}
	return c.descriptor(int32(n.arguments[position]))
}

// readPath returns the path at an address in the caller's memory, or "" if there is none.
func (c caller) readPath(address uint64) string {
	text := make([]byte, unix.PathMax)
	size, _ := c.memory.ReadAt(text, int64(address)) // the read is short at the end of a mapping
	return unix.ByteSliceToString(text[:size])
}

// resolve returns our path to the file that the caller means by path. A relative path starts at base.
func (c caller) resolve(base, path string) string {
	rest, isOwn := strings.CutPrefix(path, "/proc/self/")
	switch {
	case path == "":
		return base
	case isOwn:
		return c.dir + "/" + rest
	case !filepath.IsAbs(path):
		return base + "/" + path
	}
	return c.dir + "/root" + path
}

// openInRoot opens a path as the caller would, except that it follows none of the links in /proc.
func (c caller) openInRoot(base, path string, flags int) (int, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Readlink(base)
		if err != nil {
			return noFD, err
		}
		path = dir + "/" + path
	}
	root, err := unix.Open(c.dir+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return noFD, err
	}
	defer unix.Close(root)
	return unix.Openat2(root, path, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_IN_ROOT})
}

// ownDescriptor returns a path to a file that the supervisor has open.
func ownDescriptor(file int) string { return "/proc/self/fd/" + strconv.Itoa(file) }
