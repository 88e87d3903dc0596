package sandbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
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
	return path
}

// ownDescriptor returns a path to a file that the supervisor has open.
func ownDescriptor(file int) string { return "/proc/self/fd/" + strconv.Itoa(file) }

// liesIn reports whether an open file is in one of the folders.
func liesIn(dirs []string, file int) bool {
	path, err := os.Readlink(ownDescriptor(file))
	return err == nil && containsAny(dirs, path)
}
