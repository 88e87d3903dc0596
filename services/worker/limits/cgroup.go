package limits

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Memory is the state of a container's memory, in bytes. The zero value means that there is no limit.
type Memory struct {
	Limit int64
	// Used leaves out the cached files, which the kernel drops before it kills anything.
	Used int64
	// Kills counts the processes that the kernel has killed for memory.
	Kills int64
	// Gone says that the container has ended.
	Gone bool
}

// Cgroup is the nearest control group that limits this process's memory. The zero value is none.
type Cgroup struct {
	dir   string
	files cgroupFiles
}

// cgroupFiles are named as in the kernel's Documentation/admin-guide/cgroup-v2.rst, and cgroup-v1/memory.rst beside it.
type cgroupFiles struct {
	limit, events string
	// used are the keys of memory.stat for what cannot be dropped.
	used []string
}

// noLimit is far below the number with which version 1 says that there is none.
const noLimit = 1 << 60

// FindCgroup looks under root, which is "/" except in tests.
func FindCgroup(root string) Cgroup {
	mount := filepath.Join(root, "sys/fs/cgroup")
	version2 := cgroupFiles{
		limit:  "memory.max",
		events: "memory.events",
		used:   []string{"anon", "shmem", "slab_unreclaimable", "pagetables", "kernel_stack"},
	}
	// Where the mount is a container's own group, the longer paths do not exist.
	for path := ownPath(root); ; path = filepath.Dir(path) {
		if group := (Cgroup{dir: filepath.Join(mount, path), files: version2}); group.limit() > 0 {
			return group
		}
		if path == filepath.Dir(path) {
			break
		}
	}
	version1 := cgroupFiles{limit: "memory.limit_in_bytes", events: "memory.oom_control", used: []string{"total_rss", "total_shmem"}}
	if group := (Cgroup{dir: filepath.Join(mount, "memory"), files: version1}); group.limit() > 0 {
		return group
	}
	return Cgroup{}
}

// ownPath returns this process's group in version 2's hierarchy.
func ownPath(root string) string {
	groups, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup")) // Only Linux has it.
	for line := range strings.Lines(string(groups)) {
		if path, found := strings.CutPrefix(line, "0::"); found {
			return filepath.Join("/", strings.TrimSpace(path))
		}
	}
	return "/"
}

// limit returns 0 if there is none.
func (c Cgroup) limit() int64 {
	limit, err := strconv.ParseInt(strings.TrimSpace(c.read(c.files.limit)), 10, 64)
	if err != nil || limit >= noLimit {
		return 0
	}
	return limit
}

// Memory reads the limit each time, since a running container can be resized.
func (c Cgroup) Memory() Memory {
	if c.dir == "" {
		return Memory{}
	}
	return Memory{
		Limit: c.limit(),
		Used:  sumOf(c.read("memory.stat"), c.files.used...),
		Kills: sumOf(c.read(c.files.events), "oom_kill"),
	}
}

func (c Cgroup) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(c.dir, name)) // What is missing counts as 0.
	return string(content)
}

// sumOf adds up some of the values in a table that has a key and a number on each line.
func sumOf(table string, keys ...string) int64 {
	var sum int64
	for line := range strings.Lines(table) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if slices.Contains(keys, key) {
			number, _ := strconv.ParseInt(value, 10, 64)
			sum += number
		}
	}
	return sum
}
