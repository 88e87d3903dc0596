//go:build unix

package process

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// spawnerIdle is how long a Spawner keeps its helper for another program.
const spawnerIdle = time.Second

// Spawner runs programs as Run does, but in a sandbox. Entering a sandbox takes several times as long
// as a short git command, so a Spawner keeps a helper process inside it, which starts the programs.
// It is safe for concurrent use.
type Spawner struct {
	Rules *sandbox.Rules
	// Host starts the helper. If it is nil, Local does.
	Host Host

	mu sync.Mutex
	// socket leads to the helper, which exits when that is closed and its programs have ended.
	socket *os.File
	// idle closes the socket.
	idle *time.Timer
}

// outcome is what the helper sends on a program's control socket when the program has ended.
type outcome struct {
	Code int `json:"code"`
	// Error says why the program could not be started.
	Error string `json:"error,omitempty"`
}

// Run runs a program that leaves no processes behind to its end. If ctx ends first, the program is killed.
func (s *Spawner) Run(ctx context.Context, spec Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	parent, child, err := openStreams(fdpass.SocketPair)
	if err != nil {
		return err
	}
	defer parent.close()
	err = s.handOver(child)
	child.close()
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, parent.close)
	defer stop()

	go func() {
		if stdin != nil {
			_, _ = io.Copy(parent.stdin, stdin) // a program that lacks input fails by itself
		}
		_ = parent.stdin.Close()
	}()
	var stderrCopier sync.WaitGroup
	stderrCopier.Go(func() { _, _ = io.Copy(stderr, parent.stderr) })
	// JSON would change an argument that is not UTF-8, as a file's name may be.
	_ = gob.NewEncoder(parent.control).Encode(spec) // a helper that cannot read it sends no outcome
	_, copyErr := io.Copy(stdout, parent.stdout)
	_ = parent.stdout.Close()
	var ended outcome
	err = json.NewDecoder(parent.control).Decode(&ended)
	stderrCopier.Wait()

	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("the sandbox ended before the program did: %w", err)
	case ended.Error != "":
		return errors.New(ended.Error)
	case ended.Code != 0:
		return exitStatus(ended.Code)
	}
	return copyErr
}

// handOver sends a program's streams to the helper. It starts a helper if there is none, or if the last one has died.
func (s *Spawner) handOver(files streams) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket != nil && sendStreams(s.socket, files) == nil {
		s.idle.Reset(spawnerIdle)
		return nil
	}
	s.socket = nil // the old socket's timer closes it
	socket, err := s.startHelper()
	if err != nil {
		return fmt.Errorf("start the sandbox: %w", err)
	}
	s.socket = socket
	s.idle = time.AfterFunc(spawnerIdle, func() { s.retire(socket) })
	return sendStreams(socket, files)
}

// retire lets the helper at the socket's other end exit.
func (s *Spawner) retire(socket *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket == socket {
		s.socket = nil
	}
	_ = socket.Close()
}

// startHelper returns the socket on which the new helper takes programs.
func (s *Spawner) startHelper() (*os.File, error) {
	control, helpersControl, err := pipeToChild()
	if err != nil {
		return nil, err
	}
	defer control.Close()
	socket, helpersSocket, err := fdpass.SocketPair()
	if err != nil {
		return nil, errors.Join(err, helpersControl.Close())
	}
	err = hostOrLocal(s.Host).StartSpawner(helpersSocket, helpersControl)
	_ = helpersControl.Close()
	_ = helpersSocket.Close()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	if err := json.NewEncoder(control).Encode(Spec{Confine: s.Rules.Survey()}); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// StartSpawner implements Host.
func (Local) StartSpawner(socket, control *os.File) error {
	helper := &exec.Cmd{
		Path:       self(),
		Args:       []string{spawnerName},
		Env:        helperEnv(),
		Dir:        "/",
		Stdin:      socket,
		ExtraFiles: []*os.File{control},
		// A process group of its own keeps Ctrl-C from ending it in the middle of a save.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := helper.Start(); err != nil {
		return err
	}
	go func() { _ = helper.Wait() }() // its programs' outcomes say what went wrong
	return nil
}

// sendStreams is the counterpart of receiveStreams.
func sendStreams(socket *os.File, files streams) error {
	return fdpass.Send(socket, int(files.stdin.Fd()), int(files.stdout.Fd()), int(files.stderr.Fd()), int(files.control.Fd()))
}
