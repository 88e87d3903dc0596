// Package testenv finds and starts the real programs that the tests and the benchmarks use.
package testenv

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// T is the part of testing.TB that is needed here, so that a command can provide it too.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must ends the test if there is an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Root returns a path in the repository.
func Root(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elements...)...)
}

// Need returns path, or ends the test if nothing is there.
func Need(t T, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is missing: run `make helpers`", path)
	}
	return path
}

// Program returns the path of a program that `make helpers` has fetched or built.
func Program(t T, name string) string { return Need(t, Root(".cache", "bin", name)) }

// Dir makes a folder that is deleted at the end. Its path is short, and free of links.
func Dir(t T) string {
	dir, err := os.MkdirTemp("", "shimtest")
	Must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwX", dir).Run() // RemoveAll says if this mattered
		Must(t, os.RemoveAll(dir))
	})
	dir, err = filepath.EvalSymlinks(dir)
	Must(t, err)
	return dir
}

// Write writes a file, with the folders above it.
func Write(t T, path, content string) {
	t.Helper()
	Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

// Eventually waits for a condition that no event announces.
func Eventually(t T, within time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v, still waiting until %s", within, what)
		}
	}
}

var lastPort = struct {
	sync.Mutex
	number int
}{number: 10000 + os.Getpid()%20*1000}

// FreeAddress returns a loopback address that nothing listens on. Its port lies below those that
// the system gives to outgoing connections, so it stays free while its server restarts.
func FreeAddress() string {
	lastPort.Lock()
	defer lastPort.Unlock()
	for {
		lastPort.number++
		address := "127.0.0.1:" + strconv.Itoa(lastPort.number)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// Server is a child process that can be stopped and started again. It ends with the test.
type Server struct {
	t T
	// Address is where it listens, if anywhere.
	Address string
	Path    string
	Args    []string
	Env     []string
	log     string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start starts a server and waits until it listens.
func Start(t T, server Server) *Server {
	t.Helper()
	s := &server
	s.t, s.log = t, filepath.Join(Dir(t), "log")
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
	cmd, exited := exec.Command(s.Path, s.Args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{}, s.Env...), log, log
	Must(s.t, cmd.Start())
	s.cmd, s.exited = cmd, exited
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

// Password guards the Redis and NATS servers that are started here.
const Password = "test-password"

// Redis starts a Redis as the docs ask for it, and returns it with its URL.
func Redis(t T, extraArgs ...string) (*Server, string) {
	address := FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	args := []string{"--bind", "127.0.0.1", "--port", port, "--dir", Dir(t), "--requirepass", Password, "--save", "", "--appendonly", "yes", "--appendfsync", "always"}
	return Start(t, Server{Address: address, Path: Program(t, "redis-server"), Args: append(args, extraArgs...)}), "redis://:" + Password + "@" + address
}

// NATS starts a NATS server as the docs ask for it, and returns it with its URL.
func NATS(t T, extraJetStream ...string) (*Server, string) {
	address, dir := FreeAddress(), Dir(t)
	file := filepath.Join(dir, "nats.conf")
	Write(t, file, fmt.Sprintf("listen: %q\njetstream { store_dir: %q, sync_interval: always\n%s }\nauthorization { user: agentshim, password: %q }\n",
		address, dir, strings.Join(extraJetStream, "\n"), Password))
	return Start(t, Server{Address: address, Path: Program(t, "nats-server"), Args: []string{"-c", file}}), "nats://agentshim:" + Password + "@" + address
}

// SeedRapid makes property tests repeatable, unless -rapid.seed asks for another run.
func SeedRapid(t T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Must(t, flag.Set("rapid.seed", "1"))
	}
}

// DeployProgram returns the path of a program that `make test-deploy` has fetched.
func DeployProgram(t T, name string) string { return Need(t, Root(".cache", "deploy", "bin", name)) }
