package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// CommandNamespaces returns the attributes for a process that is going to call View.Mount and ConfineCommands.
// The user keeps their number there, and the process has all capabilities over its own namespaces.
func CommandNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		// A layer copies files with the rights of whoever mounted it.
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE,
			unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_CHOWN, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_MKNOD,
		},
		Pdeathsig: syscall.SIGKILL,
	}
}

// Commands starts the processes of a sandbox that has a View. They have no capabilities, and cannot undo its mounts.
// It is safe for concurrent use.
type Commands struct{ onThread chan func() }

// ConnectObserver is told of the connections that commands try. Its functions may be called concurrently.
type ConnectObserver struct {
	// RefusedSocket gets the path of a Unix socket that lies outside the writable paths.
	RefusedSocket func(path string)
	// TriedTCP gets the destination of each TCP connection, whatever came of it.
	TriedTCP func(destination netip.AddrPort)
}

// ConfineCommands sets a thread aside for starting commands. The rest of this process keeps its capabilities, out of their reach.
func ConfineCommands(observer ConnectObserver) (*Commands, error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	commands := &Commands{onThread: make(chan func())}
	confined := make(chan error)
	var calls int
	go func() {
		runtime.LockOSThread() // it is never unlocked, so nothing else runs on this thread
		err := dropCapabilities()
		if err == nil {
			calls, err = filterCommands()
		}
		confined <- err
		for do := range commands.onThread {
			do()
		}
	}()
	if err := <-confined; err != nil {
		return nil, fmt.Errorf("filter the commands' system calls: %w", err)
	}
	if calls != noFD {
		go superviseConnections(listener{os.NewFile(uintptr(calls), "listener")}, observer)
	}
	return commands, nil
}

// Start is syscall.ForkExec for a confined process.
func (c *Commands) Start(path string, argv []string, attributes *syscall.ProcAttr) (pid int, err error) {
	done := make(chan struct{})
	c.onThread <- func() {
		defer close(done)
		pid, err = syscall.ForkExec(path, argv, attributes)
	}
	<-done
	return pid, err
}

// commandRules close what the namespaces leave open.
func commandRules() []rule {
	return slices.Concat(
		// In a user namespace of its own, a command could build a view without the pins.
		refuse(unix.EPERM, nil,
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_MOVE_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
			unix.SYS_FSOPEN, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR),
		// The session's keyring holds the user's credentials.
		refuse(unix.EPERM, nil, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL),
		// These sockets lead to the host of a virtual machine, whatever the network namespace.
		refuse(unix.EAFNOSUPPORT, equals(0, unix.AF_VSOCK), unix.SYS_SOCKET),
		refuse(unix.ENOSYS, nil, unix.SYS_IO_URING_SETUP),
	)
}

// filterCommands returns the listener for the commands' calls of connect. A read-only mount does not keep them from the sockets
// of Docker, D-Bus or an ssh agent. Where there can be no listener, they get no Unix sockets, and it returns noFD.
func filterCommands() (int, error) {
	if canBorrowSockets() {
		rules := slices.Concat(commandRules(), supervisedSocketRules())
		calls, err := install(rules, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
		if errors.Is(err, unix.EINVAL) { // Linux before 5.19 lacks the second flag
			calls, err = install(rules, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		}
		if !errors.Is(err, unix.EBUSY) {
			return calls, err
		}
	}
	_, err := install(slices.Concat(commandRules(), noUnixSocketRules()), 0)
	return noFD, err
}

func superviseConnections(calls listener, observer ConnectObserver) {
	connections := newConnector(area{writableMounts: true})
	connections.hasOwnNetwork = true
	connections.observe = observer.observe
	for {
		n, ok := calls.next()
		if !ok {
			return
		}
		connections.start(n, func(err error) { calls.finish(n, err) })
	}
}

// These are offsets in the kernel's struct sockaddr_in and sockaddr_in6.
const (
	portOffset = 2
	ipv4Offset = 4
	ipv6Offset = 8
)

func (o ConnectObserver) observe(call *connectCall, result error) {
	address := make([]byte, maxAddressBytes+1)
	copy(address, call.address)
	var host netip.Addr
	switch binary.NativeEndian.Uint16(address) {
	case unix.AF_UNIX:
		if errors.Is(result, unix.EACCES) {
			o.RefusedSocket(unix.ByteSliceToString(address[familyBytes:]))
		}
		return
	case unix.AF_INET:
		host = netip.AddrFrom4([4]byte(address[ipv4Offset:]))
	case unix.AF_INET6:
		host = netip.AddrFrom16([16]byte(address[ipv6Offset:])).Unmap()
	default:
		return
	}
	if kind, err := unix.GetsockoptInt(call.socket, unix.SOL_SOCKET, unix.SO_TYPE); err == nil && kind == unix.SOCK_STREAM {
		o.TriedTCP(netip.AddrPortFrom(host, binary.BigEndian.Uint16(address[portOffset:])))
	}
}
