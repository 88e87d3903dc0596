//go:build unix

package process

import (
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
)

// keepers lists this process's living keepers. Like the children that it describes, it is one
// for the whole process.
var keepers = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

// Protect prepares a worker's process. It adopts the orphans of a keeper that is killed, and it
// hides its own environment and memory from the CLIs, which run as the same user.
func Protect() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	return hideFromChildren()
}

func startKeeper(stdin, stdout, stderr, leash *os.File) (*exec.Cmd, error) {
	keeper := &exec.Cmd{
		Path: self(), Args: []string{keeperName}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		Stdin: stdin, Stdout: stdout, Stderr: stderr, ExtraFiles: []*os.File{leash},
		// A session of its own keeps Ctrl-C, and the terminal, from the CLI.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	keepers.Lock()
	defer keepers.Unlock()
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	keepers.pids[keeper.Process.Pid] = true
	return keeper, nil
}

// waitForKeeper returns when the keeper's whole tree is gone.
func waitForKeeper(keeper *exec.Cmd) {
	_ = keeper.Wait() // the state is read below
	keepers.Lock()
	defer keepers.Unlock()
	delete(keepers.pids, keeper.Process.Pid)
	if !keeper.ProcessState.Exited() {
		killOrphans()
	}
}

// killOrphans does the work of a keeper that was itself killed. Its tree is now ours: those
// children that are no keepers, and that are not in our session as our other helpers are.
func killOrphans() {
	orphans := func(t table) []entry {
		ourSession := t.session(os.Getpid())
		return slices.DeleteFunc(slices.Clone(t[os.Getpid()]), func(e entry) bool { return keepers.pids[e.pid] || e.session == ourSession })
	}
	killAll(func(t table) (all []entry) {
		for _, orphan := range orphans(t) {
			all = append(append(all, orphan), t.below(orphan.pid)...)
		}
		return all
	})
	for _, orphan := range orphans(readTable()) {
		_, _ = syscall.Wait4(orphan.pid, nil, 0, nil) // it is dead, and only needs collecting
	}
}

func (t table) session(pid int) int {
	for _, children := range t {
		if i := slices.IndexFunc(children, func(e entry) bool { return e.pid == pid }); i >= 0 {
			return children[i].session
		}
	}
	return 0
}
