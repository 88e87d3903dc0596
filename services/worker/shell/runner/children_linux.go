package runner

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// children starts the commands, and collects them and all orphans, as the first process of a namespace must.
type children struct {
	commands *sandbox.Commands

	mu sync.Mutex
	// running has, for each command, the channel that gets its exit code.
	running map[int]chan int
	ended   bool
}

func newChildren(commands *sandbox.Commands) *children {
	c := &children{commands: commands, running: map[int]chan int{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			c.collect()
		}
	}()
	return c
}

func (c *children) start(path string, argv []string, attributes *syscall.ProcAttr) (pid int, exited <-chan int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return 0, nil, errors.New("the turn has ended")
	}
	pid, err = c.commands.Start(path, argv, attributes)
	if err != nil {
		return 0, nil, err
	}
	c.running[pid] = make(chan int, 1)
	return pid, c.running[pid], nil
}

// collect takes the children that have exited, and reports whether any other is left.
func (c *children) collect() (anyLeft bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		code := status.ExitStatus()
		if status.Signaled() {
			code = exitSignalBase + int(status.Signal())
		}
		if exited, isCommand := c.running[pid]; isCommand {
			exited <- code
			delete(c.running, pid)
		}
	}
}

// signal reaches a running command with all that it has started, as the CLI's own signal would. What a command
// leaves behind when it exits, such as a server, goes on until the turn ends.
func (c *children) signal(pid int, signal syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running[pid] == nil {
		return
	}
	for _, descendant := range process.Descendants(pid) {
		if group, _ := syscall.Getpgid(descendant); group != pid {
			_ = syscall.Kill(descendant, signal) // It may have just exited.
		}
	}
	_ = syscall.Kill(-pid, signal)
}

// endAll returns when no other process is left in the sandbox, or none will die.
func (c *children) endAll() {
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	if c.collect() {
		process.EndNamespace()
	}
	for began := time.Now(); c.collect() && time.Since(began) < time.Second; {
		time.Sleep(time.Millisecond)
	}
}
