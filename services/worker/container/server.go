package container

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/process"
)

// server is a container's first process. Being the first is what protects it: the kernel drops the SIGKILL and the SIGSTOP
// of its own namespace, and if it exits for any reason, every other process dies with it.
type server struct {
	endpoint Endpoint
	cgroup   limits.Cgroup
	// settings describes what an agent can change in this process, and its children would inherit.
	settings string
	stop     context.CancelCauseFunc
}

// Serve starts programs for one worker at a time, and kills them when that has gone. After a SIGTERM it serves its worker to
// the end of the drain, and then returns nil. After an error the container must be replaced.
func Serve(ctx context.Context, endpoint Endpoint) error {
	if err := checkContainer(endpoint); err != nil {
		return err
	}
	if err := process.Protect(); err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1)) // Otherwise an agent's `killall` would end the container.
	terminated, stopWatching := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stopWatching()
	listener, err := net.ListenUnix(endpoint.address().Net, endpoint.address())
	if err != nil {
		return fmt.Errorf("%w: give each pod that shares this network its own SHIM_SANDBOX_SOCKET", err)
	}
	defer listener.Close()
	context.AfterFunc(terminated, func() { _ = listener.SetDeadline(time.Now()) })

	failed, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := &server{endpoint: endpoint, cgroup: limits.FindCgroup("/"), settings: inheritedSettings(), stop: stop}
	for failed.Err() == nil {
		// A killed agent cannot answer a challenge, so the connections that it has left waiting are of no use to it.
		if err := s.empty(); err != nil {
			return err
		}
		worker, err := listener.AcceptUnix()
		if terminated.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		s.serveWorker(failed, worker)
	}
	return context.Cause(failed)
}

// serveWorker returns when the worker has gone, or ctx has ended.
func (s *server) serveWorker(ctx context.Context, worker *net.UnixConn) {
	defer worker.Close()
	disarm := context.AfterFunc(ctx, func() { _ = worker.Close() })
	defer disarm()
	if err := shakeHands(worker, s.endpoint.writable(), challenge, answer); err != nil {
		slog.WarnContext(ctx, "refused a connection", "error", err)
		return
	}
	for {
		files, err := receiveFiles(worker)
		if err != nil {
			return
		}
		go s.serveChannel(files[0], files[1:])
	}
}

func (s *server) serveChannel(socket *os.File, files []*os.File) {
	defer closeAll(files)
	connection, err := net.FileConn(socket)
	_ = socket.Close()
	if err != nil {
		return
	}
	calls := rpc.NewServer()
	_ = calls.RegisterName(serviceName, &service{server: s, files: files}) // It fails only for a type with no such methods.
	calls.ServeConn(connection)
}

// empty leaves nothing in the container that an agent has made, apart from what is in the shared folders.
func (s *server) empty() error {
	if !killOthers() {
		return errors.New("a process in the container cannot be killed")
	}
	if s.endpoint.Role != RoleSandbox {
		return nil
	}
	if inheritedSettings() != s.settings {
		return errors.New("a command has changed the limits or the priority of the container's first process")
	}
	return errors.Join(removeLeftovers(), os.Chmod(s.endpoint.writable(), tempMode))
}
