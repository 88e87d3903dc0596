//go:build unix

package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// spawnerIdle is how long a spawner's process waits for another program to run.
const spawnerIdle = time.Second

// Spawner runs programs like Run, in one sandbox. Entering that takes several times as long as a short
// git command does, so it keeps a process that has, and that starts them. It is safe for concurrent use.
type Spawner struct {
	Rules *sandbox.Rules

	mu sync.Mutex
	// socket leads to the process, which ends when that is closed and its programs have ended.
	socket *os.File
	idle   *time.Timer
}

// outcome is what the process says when a program has ended.
type outcome struct {
	Code  int    `json:"code"`
	Error string `json:"error,omitempty"`
}

// Each program is handed over with these files.
const (
	stdinFile = iota
	stdoutFile
	stderrFile
	// controlFile carries the Spec one way and the outcome the other. Closing it kills the program.
	controlFile
	filesPerProgram
)

// Run runs a program that leaves nothing behind to its end.
func (s *Spawner) Run(ctx context.Context, spec Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	var ours, theirs [filesPerProgram]*os.File
	defer closeAll(ours[:])
	var errs [filesPerProgram]error
	theirs[stdinFile], ours[stdinFile], errs[stdinFile] = os.Pipe()
	ours[stdoutFile], theirs[stdoutFile], errs[stdoutFile] = os.Pipe()
	ours[stderrFile], theirs[stderrFile], errs[stderrFile] = os.Pipe()
	ours[controlFile], theirs[controlFile], errs[controlFile] = socketPair()
	err := errors.Join(errs[:]...)
	if err == nil {
		err = s.handOver(theirs[:])
	}
	closeAll(theirs[:])
	if err != nil {
		return err
	}
	control := ours[controlFile]
	stop := context.AfterFunc(ctx, func() { closeAll(ours[:]) })
	defer stop()
	go func() {
		if stdin != nil {
			_, _ = io.Copy(ours[stdinFile], stdin) // a program that needed more says so
		}
		_ = ours[stdinFile].Close()
	}()
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(stderr, ours[stderrFile]) })
	_ = json.NewEncoder(control).Encode(spec) // a process that cannot read it gives no outcome
	_, copyErr := io.Copy(stdout, ours[stdoutFile])
	_ = ours[stdoutFile].Close()
	var ended outcome
	err = json.NewDecoder(control).Decode(&ended)
	copying.Wait()
	switch {
	case err != nil:
		return cmp.Or(context.Cause(ctx), fmt.Errorf("the sandbox ended before the program did: %w", err))
	case ended.Error != "":
		return errors.New(ended.Error)
	case ended.Code != 0:
		return exitStatus(ended.Code)
	}
	return copyErr
}

// socketPair returns two connected sockets, of which the first can be closed while it is being read.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // until no new process can inherit them
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	err = syscall.SetNonblock(ends[0], true)
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), err
}

// handOver sends a program's files to the process, and starts that if there is none, or if it has died.
func (s *Spawner) handOver(files []*os.File) error {
	var descriptors []int
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	send := func() error {
		return syscall.Sendmsg(int(s.socket.Fd()), []byte{0}, syscall.UnixRights(descriptors...), nil, 0)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket != nil && send() == nil {
		s.idle.Reset(spawnerIdle)
		return nil
	}
	if err := s.start(); err != nil {
		return fmt.Errorf("start the sandbox: %w", err)
	}
	return send()
}

// start must be called with mu held.
func (s *Spawner) start() error {
	s.socket = nil // its timer closes it
	socket, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	rules, write, err := os.Pipe()
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	defer write.Close()
	cmd := &exec.Cmd{Path: self(), Args: []string{spawnerName}, Env: []string{"GOMAXPROCS=1"}, Dir: "/", Stdin: theirs}
	cmd.ExtraFiles = []*os.File{rules}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that Ctrl-C does not end it in the middle of a save
	err = cmd.Start()
	_ = rules.Close()
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	go func() { _ = cmd.Wait() }() // its programs' outcomes say what went wrong
	s.socket = socket
	s.idle = time.AfterFunc(spawnerIdle, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.socket == socket {
			s.socket = nil
		}
		_ = socket.Close()
	})
	return json.NewEncoder(write).Encode(Spec{Confine: s.Rules.Survey()})
}
