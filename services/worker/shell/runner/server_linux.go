package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// server is the first process of a sandbox.
type server struct {
	env      map[string]string
	guard    *sandbox.Guard
	children *children
	refusals *refusals
}

// runServer builds the sandbox, and runs commands in it until the worker ends it or dies.
func runServer() error {
	signal.Notify(make(chan os.Signal, 1)) // A command can signal this process, and must not end it.
	syscall.CloseOnExec(controlFD)
	syscall.CloseOnExec(filesFD)
	control := os.NewFile(controlFD, "control")
	files := os.NewFile(filesFD, "files")
	fromWorker := json.NewDecoder(control)
	var sending sync.Mutex
	send := func(r report) {
		sending.Lock()
		defer sending.Unlock()
		_ = json.NewEncoder(control).Encode(r) // If the worker has died, files says so.
	}

	var spec Spec
	if err := fromWorker.Decode(&spec); err != nil {
		return err
	}
	s, err := newServer(spec, files, func(refusal sandbox.Refusal) { send(report{Refusal: &refusal}) })
	if err != nil {
		send(report{Error: err.Error()})
		return nil
	}
	send(report{Ready: true})
	go func() {
		for {
			var refusal sandbox.Refusal
			if fromWorker.Decode(&refusal) != nil {
				return
			}
			s.refusals.add(refusal)
		}
	}()
	for {
		received, _ := fdpass.Receive(files, 1)
		if len(received) == 0 {
			break
		}
		go s.serve(received[0])
	}
	s.children.endAll()
	s.guard.Stop()
	send(report{Ended: true})
	return nil
}

// newServer sends the listeners to the worker.
func newServer(spec Spec, worker *os.File, report func(sandbox.Refusal)) (*server, error) {
	env, err := spec.View.Mount()
	if err != nil {
		return nil, err
	}
	maps.Copy(env, spec.Env)
	if err := startLoopback(); err != nil {
		return nil, fmt.Errorf("start the sandbox's loopback: %w", err)
	}
	for _, address := range spec.Listen {
		if err := sendListener(worker, address); err != nil {
			return nil, fmt.Errorf("listen on %s in the sandbox: %w", address, err)
		}
	}
	s := &server{env: env, refusals: newRefusals(spec, report)}
	commands, err := sandbox.ConfineCommands(sandbox.ConnectObserver{RefusedSocket: s.refusals.onSocket, TriedTCP: s.refusals.onTCP})
	if err != nil {
		return nil, err
	}
	s.children = newChildren(commands)
	s.guard, err = sandbox.StartGuard(spec.View, s.refusals.add)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func startLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	device, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	device.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, device)
}

// sendListener takes an IPv4 address. A socket stays in its namespace, so the worker accepts there and dials outside.
func sendListener(worker *os.File, address netip.AddrPort) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	err = errors.Join(
		unix.Bind(socket, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}),
		unix.Listen(socket, unix.SOMAXCONN),
	)
	if err != nil {
		return err
	}
	return fdpass.Send(worker, socket)
}
