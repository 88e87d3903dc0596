package rig

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Strays are commands that try to outlive their turn. They end by themselves within five minutes.
type Strays struct {
	t testenv.T
	// seconds is their argument to sleep, by which they are found.
	seconds string
}

// NewStrays returns commands that cannot be mistaken for another test's.
func NewStrays(t testenv.T) Strays {
	return Strays{t: t, seconds: fmt.Sprintf("290.%09d", rand.IntN(1e9))}
}

// Detach returns a command that leaves two processes behind: one in a session of its own, and one
// that ignores SIGTERM and SIGHUP. It prints "left 2" once both are there.
func (s Strays) Detach() string {
	detach := "setsid " + s.Sleep() + " >/dev/null 2>&1 </dev/null &"
	count := "grep -al '^sleep." + s.seconds + "' /proc/[0-9]*/cmdline 2>/dev/null | wc -l | sed 's/^/left /'"
	return fmt.Sprintf("%[1]s (trap '' TERM HUP; %[1]s); sleep 0.3; %[2]s", detach, count)
}

// Sleep returns a command that waits, as one process.
func (s Strays) Sleep() string { return "sleep " + s.seconds }

// Hang returns the command of Detach, followed by a third process that the command waits for.
func (s Strays) Hang() string { return s.Detach() + "; trap '' TERM; " + s.Sleep() }

// Count returns how many are running.
func (s Strays) Count() int {
	count := 0
	for _, command := range commandLines() {
		if command == s.Sleep() {
			count++
		}
	}
	return count
}

// WaitFor waits until exactly that many are running.
func (s Strays) WaitFor(count int, within time.Duration) {
	s.t.Helper()
	testenv.Eventually(s.t, within, fmt.Sprintf("%d stray commands run", count), func() bool { return s.Count() == count })
}

// commandLines returns the command line of every process, by its ID.
func commandLines() map[int]string {
	commands := map[int]string{}
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		line, _ := os.ReadFile(file) // The process may have ended.
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		commands[pid] = strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " "))
	}
	return commands
}

// Reapers returns the IDs of the processes that supervise the service's CLIs, one for each CLI that is running.
func (s *Service) Reapers() []int {
	var pids []int
	for pid, command := range commandLines() {
		if command == "agentshim-keeper" {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", s.PID())) {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return pids
}

// SignalIn signals each process that works in a test's own folder, and has that text in its command line.
func SignalIn(dir, text string, signal syscall.Signal) {
	for pid, command := range commandLines() {
		if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); cwd == dir && strings.Contains(command, text) {
			_ = syscall.Kill(pid, signal) // The process may have ended.
		}
	}
}

// AllCommandLines returns what any user of the machine could see with ps.
func AllCommandLines() string { return strings.Join(slices.Collect(maps.Values(commandLines())), "\n") }
