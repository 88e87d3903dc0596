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

// Server is a child process that a test can stop and start again. It is stopped when the test ends.
type Server struct {
	// Address is the TCP address that the server listens on, or "" if there is none.
	Address string
	Path    string
	Args    []string
	// Env is the whole environment. Nothing is inherited from the test's.
	Env []string
	// User, if set, is the user that the process runs as.
	User *syscall.Credential

	t       T
	logFile string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start starts a server and waits until it listens. If the test fails, the end of the server's output is logged.
func Start(t T, server Server) *Server {
	t.Helper()
	s := &server
	s.t = t
	s.logFile = filepath.Join(Dir(t), "log")
	t.Cleanup(s.cleanUp)
	s.Start()
	return s
}

func (s *Server) cleanUp() {
	s.Signal(syscall.SIGCONT) // The test may have paused the process.
	s.Signal(syscall.SIGINT)  // Stop's SIGTERM is then a second signal, which makes agentshim skip its drain.
	s.Stop()
	if s.t.Failed() {
		const tailBytes = 1500
		log := s.Log()
		s.t.Logf("%s %s said:\n%s", filepath.Base(s.Path), strings.Join(s.Args, " "), log[max(0, len(log)-tailBytes):])
	}
}

// Start starts the process, or starts it again after it has ended, and waits until it listens.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.OpenFile(s.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(s.t, err)
	defer log.Close()
	cmd := exec.Command(s.Path, s.Args...)
	exited := make(chan struct{})
	cmd.Env = append([]string{}, s.Env...) // A nil Env would inherit this process's environment.
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.User}
	Must(s.t, cmd.Start())
	s.cmd = cmd
	s.exited = exited
	go func() {
		_ = cmd.Wait() // Stop reads the exit code from cmd.ProcessState.
		close(exited)
	}()
	Eventually(s.t, 30*time.Second, s.Path+" listens", func() bool {
		if s.Exited() {
			s.t.Fatalf("%s exited at its start", s.Path)
		}
		return s.Address == "" || isListening(s.Address)
	})
}

func isListening(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	return conn.Close() == nil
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

// PID returns the process's ID.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Signal sends a signal to the process. It does nothing if the process has ended.
func (s *Server) Signal(signal os.Signal) {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(signal)
	}
}

// Kill ends the process with SIGKILL, as a crash would, and waits for its exit.
func (s *Server) Kill() {
	s.Signal(os.Kill)
	<-s.exited
}

// Stop sends SIGTERM, waits for the exit, and returns the exit code. It fails the test if that takes over a minute.
func (s *Server) Stop() int {
	if s.cmd == nil {
		return 0
	}
	s.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(time.Minute):
		s.Signal(syscall.SIGQUIT) // A Go program then prints its goroutines, which shows where it is stuck.
		<-s.exited
		s.t.Fatalf("%s did not stop:\n%s", s.Path, s.Log())
	}
	return s.cmd.ProcessState.ExitCode()
}

// Log returns everything that the server has printed on stdout and stderr, across restarts.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logFile)
	return string(log)
}
