//go:build unix

package process

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// reapers holds the process IDs of the worker's living reapers. It is global because a process has
// only one set of children.
var reapers = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

// Protect prepares a worker's process. The worker then adopts the orphans of a reaper that is killed,
// and its environment and memory are hidden from the CLIs, which run as the same user.
func Protect() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	return hideFromChildren()
}

func startReaper(files streams) (*exec.Cmd, error) {
	reaper := &exec.Cmd{
		Path:       self(),
		Args:       []string{reaperName},
		Env:        helperEnv(),
		Dir:        "/",
		Stdin:      files.stdin,
		Stdout:     files.stdout,
		Stderr:     files.stderr,
		ExtraFiles: []*os.File{files.control},
		// A session of its own keeps Ctrl-C, and the terminal, from the CLI.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// The lock keeps killOrphans from seeing the new reaper before it is listed.
	reapers.Lock()
	defer reapers.Unlock()
	if err := reaper.Start(); err != nil {
		return nil, err
	}
	reapers.pids[reaper.Process.Pid] = true
	return reaper, nil
}

// waitForReaper returns when the reaper's whole tree is gone.
func waitForReaper(reaper *exec.Cmd) {
	_ = reaper.Wait() // ProcessState has the outcome
	reapers.Lock()
	defer reapers.Unlock()
	delete(reapers.pids, reaper.Process.Pid)
	if !reaper.ProcessState.Exited() {
		killOrphans(reapers.pids)
	}
}

// killOrphans does the work of a reaper that was itself killed, and whose children the worker has adopted.
func killOrphans(livingReapers map[int]bool) {
	killAll(func(t table) []entry {
		var all []entry
		for _, orphan := range t.orphans(os.Getpid(), livingReapers) {
			all = append(all, orphan)
			all = append(all, t.descendants(orphan.pid)...)
		}
		return all
	})
	for _, orphan := range readTable().orphans(os.Getpid(), livingReapers) {
		_, _, _ = wait(orphan.pid) // it is dead, and only needs collecting
	}
}

// orphans returns the children that the worker has adopted. Those that it started itself are either
// reapers or in its own session.
func (t table) orphans(worker int, livingReapers map[int]bool) []entry {
	ownSession := t.sessionOf(worker)
	var orphans []entry
	for _, child := range t[worker] {
		if !livingReapers[child.pid] && child.session != ownSession {
			orphans = append(orphans, child)
		}
	}
	return orphans
}

func (t table) sessionOf(pid int) int {
	for _, children := range t {
		for _, child := range children {
			if child.pid == pid {
				return child.session
			}
		}
	}
	return 0
}
