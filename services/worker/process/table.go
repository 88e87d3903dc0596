package process

import (
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// termGrace is how long a process has between SIGTERM and SIGKILL to clear up after itself.
	termGrace = 300 * time.Millisecond
	// killTimeout is when we give up on a process that will not die, such as a command run through sudo.
	killTimeout  = 3 * time.Second
	pollInterval = 2 * time.Millisecond
)

// identity tells a process from a later one with the same ID.
type identity struct {
	pid     int
	started uint64
}

// entry is one process in a table.
type entry struct {
	identity
	session int
	// dead reports that the process has ended, and only waits to be collected.
	dead bool
}

// table is a snapshot of the machine's processes, by their parent's ID.
type table map[int][]entry

// descendants returns all processes below pid, parents before their children.
func (t table) descendants(pid int) []entry {
	all := slices.Clone(t[pid])
	for i := 0; i < len(all); i++ {
		all = append(all, t[all[i].pid]...)
	}
	return all
}

// Descendants returns the IDs of all processes below pid.
func Descendants(pid int) []int {
	var pids []int
	for _, e := range readTable().descendants(pid) {
		pids = append(pids, e.pid)
	}
	return pids
}

// MemoryBelow returns how many bytes of private memory the processes below pid use.
func MemoryBelow(pid int) int64 { return readTable().memoryBelow(pid) }

func (t table) memoryBelow(pid int) int64 {
	var bytes int64
	for _, e := range t.descendants(pid) {
		bytes += privateMemory(e.pid)
	}
	return bytes
}

// killAll ends the processes that choose picks.
func killAll(choose func(table) []entry) { killAllAfter(termGrace, choose) }

// killAllAfter is killAll with a time between SIGTERM and SIGKILL, and reports whether they are gone. It reads
// the table again until choose picks nothing alive, since a process may fork while it is being killed.
func killAllAfter(grace time.Duration, choose func(table) []entry) (gone bool) {
	terminated := map[identity]bool{}
	start := time.Now()
	for time.Since(start) < killTimeout {
		alive := slices.DeleteFunc(choose(readTable()), func(e entry) bool { return e.dead })
		if len(alive) == 0 {
			return true
		}
		for _, e := range alive {
			switch {
			case time.Since(start) >= grace:
				sendSignal(e.pid, syscall.SIGKILL)
			case !terminated[e.identity]:
				terminated[e.identity] = true
				sendSignal(e.pid, syscall.SIGTERM)
			}
		}
		time.Sleep(pollInterval)
	}
	return false
}

func sendSignal(pid int, signal os.Signal) {
	receiver, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	_ = receiver.Signal(signal) // the next table shows whether it worked
	_ = receiver.Release()
}
