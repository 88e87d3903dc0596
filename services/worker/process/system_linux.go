package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// self names this binary even after an upgrade has replaced its file.
func self() string { return "/proc/self/exe" }

func adoptOrphans() error     { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
func hideFromChildren() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// readTable reads one short file for each process, since it runs after each turn with a tool call.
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
			continue // it has just ended
		}
		n, _ := unix.Read(fd, buffer)
		_ = unix.Close(fd)
		if e, parent, ok := parseStat(pid, buffer[:max(n, 0)]); ok {
			t[parent] = append(t[parent], e)
		}
	}
	return t
}

// parseStat follows proc_pid_stat(5). The name in brackets may hold anything, brackets too.
func parseStat(pid int, stat []byte) (e entry, parent int, ok bool) {
	const state, parentID, session, threads, startTime = 0, 1, 3, 17, 19
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTime {
		return entry{}, 0, false
	}
	number := func(field int) int {
		value, _ := strconv.Atoi(string(fields[field]))
		return value
	}
	return entry{
		identity: identity{pid: pid, started: uint64(number(startTime))},
		session:  number(session),
		// A process whose first thread has ended shows as a zombie while its others still run.
		dead: fields[state][0] == 'Z' && number(threads) <= 1,
	}, number(parentID), true
}

// privateMemory leaves out mapped files, which all processes of one CLI share.
func privateMemory(pid int) int64 {
	statm, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
	var size, resident, shared int64
	_, _ = fmt.Sscan(string(statm), &size, &resident, &shared) // one that has ended uses none
	return (resident - shared) * int64(os.Getpagesize())
}

func executable(pid int) string {
	path, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe") // one that has ended has none
	return path
}
