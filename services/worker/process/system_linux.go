package process

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// self names this binary even after an upgrade has replaced its file.
func self() string { return "/proc/self/exe" }

// adoptOrphans makes this process the parent of any descendant whose own parent exits.
func adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("this kernel lacks PR_SET_CHILD_SUBREAPER (%w), without which an agent's commands could outlive their turn: "+
			"under gVisor, upgrade that, or choose another runtime", err)
	}
	return nil
}

// KillNamespace kills every other process in this PID namespace, and reports whether they are gone.
// It does nothing unless this process is the namespace's first.
func KillNamespace() (gone bool) { return endNamespace(0) }

// EndNamespace is KillNamespace that first gives the processes a moment to clear up.
func EndNamespace() (gone bool) { return endNamespace(termGrace) }

func endNamespace(grace time.Duration) (gone bool) {
	const first = 1
	if os.Getpid() != first {
		return false
	}
	began := time.Now()
	return killAllAfter(grace, func(t table) []entry {
		if time.Since(began) >= grace {
			_ = unix.Kill(-1, unix.SIGKILL) // The kernel does this in one step, so no process can fork its way out.
		}
		var others []entry
		for _, children := range t {
			others = append(others, children...)
		}
		return slices.DeleteFunc(others, func(e entry) bool { return e.pid == first })
	})
}

// hideFromChildren keeps other processes of the same user from reading this one's memory and environment.
func hideFromChildren() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// readTable runs after each turn with a tool call, so it reads only one short file for each process.
func readTable() table {
	t := table{}
	listing, _ := os.ReadDir("/proc")
	buffer := make([]byte, 1024)
	for _, found := range listing {
		pid, err := strconv.Atoi(found.Name())
		if err != nil {
			continue
		}
		fd, err := unix.Open("/proc/"+found.Name()+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue // the process has just ended
		}
		n, _ := unix.Read(fd, buffer)
		_ = unix.Close(fd)
		if e, parent, ok := parseStat(pid, buffer[:max(n, 0)]); ok {
			t[parent] = append(t[parent], e)
		}
	}
	return t
}

// These are positions in proc_pid_stat(5), counted from the field after the process's name.
const (
	statState     = 0
	statParent    = 1
	statSession   = 3
	statThreads   = 17
	statStartTime = 19
)

// parseStat skips to the last bracket, since the name in brackets may hold anything, brackets too.
func parseStat(pid int, stat []byte) (e entry, parent int, ok bool) {
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statStartTime {
		return entry{}, 0, false
	}
	number := func(field int) int {
		value, _ := strconv.Atoi(string(fields[field]))
		return value
	}
	return entry{
		identity: identity{pid: pid, started: uint64(number(statStartTime))},
		session:  number(statSession),
		// A process whose first thread has ended shows as a zombie while its others still run.
		dead: fields[statState][0] == 'Z' && number(statThreads) <= 1,
	}, number(statParent), true
}

// privateMemory leaves out mapped files, which all processes of one CLI share.
func privateMemory(pid int) int64 {
	statm, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
	var size, resident, shared int64
	_, _ = fmt.Sscan(string(statm), &size, &resident, &shared) // a process that has ended uses none
	return (resident - shared) * int64(os.Getpagesize())
}

func executable(pid int) string {
	path, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe") // the process may have ended
	return path
}
