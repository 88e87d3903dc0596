package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Server is a child process that can be stopped and started again. It ends with the test.
type Server struct {
	t T
	// Address is where it listens, if anywhere.
	Address string
	Path    string
	Args    []string
	Env     []string
	// User, if set, is who it runs as.
	User   *syscall.Credential
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a server and waits until it listens.
func Start(t T, server Server) *Server {
	t.Helper()
	s := &server
	s.t = t
	s.log = filepath.Join(Dir(t), "log")
	t.Cleanup(func() {
		s.Signal(syscall.SIGCONT)
		s.Signal(syscall.SIGINT) // with the SIGTERM that follows, this skips the drain
		s.Stop()
		if t.Failed() {
			log := s.Log()
			t.Logf("%s %s said:\n%s", filepath.Base(s.Path), strings.Join(s.Args, " "), log[max(0, len(log)-1500):])
		}
	})
	s.Start()
	return s
}

// Start starts the server again.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(s.t, err)
	defer log.Close()
	cmd := exec.Command(s.Path, s.Args...)
	exited := make(chan struct{})
	cmd.Env = append([]string{}, s.Env...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.User}
	Must(s.t, cmd.Start())
	s.cmd = cmd
	s.exited = exited
	go func() {
		_ = cmd.Wait() // Stop reads the state
		close(exited)
	}()
	Eventually(s.t, 30*time.Second, s.Path+" listens", func() bool {
		if s.Exited() {
			s.t.Fatalf("%s exited at its start", s.Path)
		}
		conn, err := net.Dial("tcp", s.Address)
		return s.Address == "" || err == nil && conn.Close() == nil
	})
}

// Exited reports whether the process has ended.
func (s *Server) Exited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// PID is the process's ID.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Signal signals the process, if it is still there.
func (s *Server) Signal(signal os.Signal) {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(signal)
	}
}

// Kill ends the process as a crash would.
func (s *Server) Kill() {
	s.Signal(os.Kill)
	<-s.exited
}

// Stop sends SIGTERM, waits for the end, and returns the exit code.
func (s *Server) Stop() int {
	if s.cmd == nil {
		return 0
	}
	s.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(time.Minute):
		s.Signal(syscall.SIGQUIT) // a Go program then logs where it is stuck
		<-s.exited
		s.t.Fatalf("%s did not stop:\n%s", s.Path, s.Log())
	}
	return s.cmd.ProcessState.ExitCode()
}

// Log returns all that the server has printed.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.log)
	return string(log)
}
