package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/process/fdpass"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

const (
	// startTimeout is for a mount that hangs, as on a network's file system. A start takes some milliseconds.
	startTimeout = 30 * time.Second
	endTimeout   = 5 * time.Second
)

// Sandbox is the worker's side of a running server. It is safe for concurrent use.
type Sandbox struct {
	// Listeners has one for each address in Spec.Listen. The caller closes them.
	Listeners []*os.File

	parent  *os.Process
	files   *os.File
	control *os.File
	sending sync.Mutex
	// ended is closed when no command is left, and gone when the server and its mounts are gone too.
	ended chan struct{}
	gone  chan struct{}
}

// Start builds a sandbox, and returns when it can run commands. It calls onRefusal, on another goroutine, with each new refusal.
func Start(spec Spec, onRefusal func(sandbox.Refusal)) (*Sandbox, error) {
	s, err := spawn()
	if err != nil {
		return nil, err
	}
	watchdog := time.AfterFunc(startTimeout, s.Kill)
	defer watchdog.Stop()
	_ = json.NewEncoder(s.control).Encode(spec) // A server that cannot read it reports nothing.
	ready := make(chan error, 1)
	go s.readReports(ready, onRefusal)
	for range spec.Listen {
		if received, _ := fdpass.Receive(s.files, 1); len(received) == 1 {
			s.Listeners = append(s.Listeners, os.NewFile(uintptr(received[0]), "listener"))
		}
	}
	if err := <-ready; err != nil {
		for _, listener := range s.Listeners {
			_ = listener.Close()
		}
		s.End()
		<-s.gone
		return nil, err
	}
	return s, nil
}

func spawn() (*Sandbox, error) {
	control, serversControl, err := fdpass.SocketPair()
	if err != nil {
		return nil, err
	}
	defer serversControl.Close()
	files, serversFiles, err := fdpass.SocketPair()
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	defer serversFiles.Close()
	parent := &exec.Cmd{
		Path:        self,
		Args:        []string{parentName},
		Env:         []string{"GOMAXPROCS=2"},
		Dir:         "/",
		ExtraFiles:  []*os.File{serversControl, serversFiles},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // Ctrl-C is for the worker.
	}
	if err := parent.Start(); err != nil {
		return nil, errors.Join(err, control.Close(), files.Close())
	}
	s := &Sandbox{parent: parent.Process, control: control, files: files, ended: make(chan struct{}), gone: make(chan struct{})}
	go func() {
		defer close(s.gone)
		_ = parent.Wait() // The server's reports have said all that matters.
	}()
	return s, nil
}

func (s *Sandbox) readReports(ready chan<- error, onRefusal func(sandbox.Refusal)) {
	defer close(s.ended)
	defer s.control.Close()
	reports := json.NewDecoder(s.control)
	isReady := false
	for {
		var r report
		err := reports.Decode(&r)
		switch {
		case r.Refusal != nil:
			onRefusal(*r.Refusal)
		case r.Ready:
			isReady = true
			ready <- nil
		case !isReady:
			ready <- errors.New(cmp.Or(r.Error, "the sandbox's first process ended as it started"))
			return
		case err != nil, r.Ended:
			return
		}
	}
}

// Serve hands a client's connection to the server. The caller closes its own copy.
func (s *Sandbox) Serve(client *os.File) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return fdpass.Send(s.files, int(client.Fd()))
}

// Refuse answers a client whose command is not going to run.
func Refuse(client *os.File, cause error) {
	_ = json.NewEncoder(client).Encode(reply{Error: cause.Error()}) // The CLI may have killed the client.
}

// Tell has the server report something that the worker has refused, and pass it on to the agent.
func (s *Sandbox) Tell(refusal sandbox.Refusal) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = json.NewEncoder(s.control).Encode(refusal) // The sandbox may have ended.
}

// Memory returns how many bytes of private memory the commands use.
func (s *Sandbox) Memory() int64 { return process.MemoryBelow(s.parent.Pid) }

// End gives the commands a moment to clear up, kills them, and returns when they are gone.
func (s *Sandbox) End() {
	s.sending.Lock()
	_ = s.files.Close()
	s.sending.Unlock()
	select {
	case <-s.ended:
	case <-time.After(endTimeout):
		s.Kill()
	}
}

// Kill ends the server at once, and so all the commands.
func (s *Sandbox) Kill() { _ = s.parent.Signal(killSignal) } // It may have exited.

// Gone returns a channel that is closed when the server has exited, and its layers are free for another sandbox.
func (s *Sandbox) Gone() <-chan struct{} { return s.gone }
