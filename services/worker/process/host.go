package process

import (
	"os"
	"os/exec"
)

// Host starts helpers. Local starts them beside this process, and package container does so in another container.
// A helper reads its Spec from control. The caller closes its own copies of the files.
type Host interface {
	StartReaper(stdin, stdout, stderr, control *os.File) (Tree, error)
	// StartSpawner starts a Spawner's helper, which takes its programs from socket.
	StartSpawner(socket, control *os.File) error
}

// Tree is a reaper and the processes below it. It is safe for concurrent use, and Process documents what it leaves unsaid.
type Tree interface {
	// Wait returns when the whole tree is gone. It is called once.
	Wait() Exit
	// Settle returns the CLI's process ID.
	Settle() int
	// KillStrays reports whether they are gone.
	KillStrays(Strays) bool
	Memory() int64
	KillReaper()
}

// Exit says how a reaper has ended.
type Exit struct {
	Success bool
	// Code is 128 more than the signal's number for a process that a signal has ended.
	Code int
	// Text is such as "exit status 1".
	Text string
}

// Strays says how to kill the processes that have started since Settle.
type Strays struct {
	// Helpers are spared. They are programs from the CLI's own folder that the CLI starts when it first needs them.
	Helpers []string
	// AtOnce gives the processes no time to clear up.
	AtOnce bool
}

// Local is the Host of this process's own children.
type Local struct{}

// StartReaper implements Host.
func (Local) StartReaper(stdin, stdout, stderr, control *os.File) (Tree, error) {
	reaper, err := startReaper(streams{stdin: stdin, stdout: stdout, stderr: stderr, control: control})
	if err != nil {
		return nil, err
	}
	return &localTree{reaper: reaper}, nil
}

func hostOrLocal(host Host) Host {
	if host == nil {
		return Local{}
	}
	return host
}

func exitOf(reaper *exec.Cmd) Exit {
	return Exit{Success: reaper.ProcessState.Success(), Code: reaper.ProcessState.ExitCode(), Text: reaper.ProcessState.String()}
}
