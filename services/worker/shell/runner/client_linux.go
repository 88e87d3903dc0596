package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
)

// runClient runs its arguments as a command in the sandbox, and returns the exit code.
func runClient() (int, error) {
	if len(os.Args) < 2 {
		return 0, errors.New("give a command to run in the sandbox")
	}
	dir, err := unix.Getwd()
	if err != nil {
		return 0, fmt.Errorf("find the working directory: %w", err)
	}
	server, err := dialWorker(filepath.Dir(os.Args[0]))
	if err != nil {
		return 0, fmt.Errorf("reach the sandbox: %w", err)
	}
	hasTerminal := giveUpTerminal()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)

	// If these fail, the worker has refused the command, and its reply says why.
	messages := json.NewEncoder(server)
	_ = fdpass.Send(server, 0, 1, 2)
	_ = messages.Encode(request{Args: toBytes(os.Args[1:]), Env: toBytes(os.Environ()), Dir: []byte(dir), HasTerminal: hasTerminal})
	go func() {
		for received := range signals {
			_ = messages.Encode(received)
		}
	}()

	var result reply
	if err := json.NewDecoder(server).Decode(&result); err != nil {
		return 0, errors.New("the sandbox ended before the command did")
	}
	if result.Error != "" {
		return 0, errors.New(result.Error)
	}
	return result.Code, nil
}

// dialWorker changes to the socket's folder, since an address may have only about 100 bytes.
func dialWorker(dir string) (*os.File, error) {
	if err := os.Chdir(dir); err != nil {
		return nil, err
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(socket), "socket"), unix.Connect(socket, &unix.SockaddrUnix{Name: SocketName})
}

// giveUpTerminal frees the terminal that the CLI has made for this command, since only one session can control it.
func giveUpTerminal() bool {
	if session, _ := unix.Getsid(0); session != os.Getpid() {
		return false
	}
	signal.Ignore(syscall.SIGHUP) // Giving it up sends that.
	return unix.IoctlSetInt(0, unix.TIOCNOTTY, 0) == nil
}
