package sandbox

import (
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Docker and systemd do whatever user 0 asks on their sockets, and before version 9 Landlock does not cover those.
// So the keeper connects for root's processes, and lets a Unix socket lead only into the folders that they may write.
// It has to make every connection itself: after a look, the caller could still swap the socket and the address.

const (
	// maxAddressBytes is the size of the kernel's struct sockaddr_storage.
	maxAddressBytes = 128
	// maxConnecting bounds the threads that wait for blocking sockets.
	maxConnecting = 1024
	// pidfdThread is PIDFD_THREAD, of Linux 6.9.
	pidfdThread = unix.O_EXCL
)

// canBorrowSockets is false where pidfd_getfd is refused, as it is in a container without CAP_SYS_PTRACE.
func canBorrowSockets() bool {
	file, err := borrow(unix.Gettid(), unix.Stderr)
	if err != nil {
		return false
	}
	_ = unix.Close(file)
	return true
}

// borrow returns a copy of a thread's file descriptor.
func borrow(thread, descriptor int) (int, error) {
	handle, err := unix.PidfdOpen(thread, pidfdThread)
	if err != nil {
		return 0, err
	}
	defer unix.Close(handle)
	return unix.PidfdGetfd(handle, descriptor, 0)
}

// connector carries out calls of connect.
type connector struct {
	writable []string
	// connecting holds a token for each call that is under way.
	connecting chan struct{}
}

func newConnector(rules Rules) connector {
	return connector{writable: rules.Write, connecting: make(chan struct{}, maxConnecting)}
}

// start checks a call at once, and calls done when it has its result, which for a blocking socket can take long.
func (c connector) start(n *notification, done func(error)) {
	call, err := c.prepare(n)
	if err != nil {
		done(err)
		return
	}
	select {
	case c.connecting <- struct{}{}:
	default:
		call.close()
		done(unix.EAGAIN)
		return
	}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		err := dropCapabilities()
		if err == nil {
			err = call.connect()
		}
		call.close()
		<-c.connecting
		done(err)
	}()
}

// connectCall is a call of connect, in copies that its caller cannot change.
type connectCall struct {
	socket  int
	address []byte
	// target is the file of the Unix socket that the address names, or none.
	target int
}

func (c connector) prepare(n *notification) (*connectCall, error) {
	caller := "/proc/" + strconv.Itoa(int(n.pid))
	address, err := readAddress(caller, n.arguments[1], uint32(n.arguments[2]))
	if err != nil {
		return nil, err
	}
	socket, err := borrow(int(n.pid), int(int32(n.arguments[0])))
	if err != nil {
		return nil, err
	}
	call := &connectCall{socket: socket, address: address, target: none}
	family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err == nil && family == unix.AF_UNIX {
		call.target, err = c.openTarget(caller, address)
	}
	if err != nil {
		call.close()
		return nil, err
	}
	return call, nil
}

const familyBytes = 2

func readAddress(caller string, pointer uint64, size uint32) ([]byte, error) {
	if size < familyBytes || size > maxAddressBytes {
		return nil, unix.EINVAL
	}
	memory, err := os.Open(caller + "/mem")
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	address := make([]byte, size)
	if _, err := memory.ReadAt(address, int64(pointer)); err != nil {
		return nil, unix.EFAULT
	}
	return address, nil
}

// openTarget refuses an abstract socket, since the keeper is outside the scope that Landlock would hold it to.
func (c connector) openTarget(caller string, address []byte) (int, error) {
	path := unix.ByteSliceToString(address[familyBytes:])
	if path == "" {
		return none, unix.EACCES
	}
	target, err := unix.Open(asSeenBy(caller, caller+"/cwd", path), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return none, err
	}
	if !liesIn(c.writable, target) {
		_ = unix.Close(target)
		return none, unix.EACCES
	}
	return target, nil
}

func (c *connectCall) connect() error {
	if c.target != none {
		return unix.Connect(c.socket, &unix.SockaddrUnix{Name: ownDescriptor(c.target)})
	}
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(c.socket), uintptr(unsafe.Pointer(&c.address[0])), uintptr(len(c.address)))
	if errno != 0 {
		return errno
	}
	return nil
}

func (c *connectCall) close() {
	_ = unix.Close(c.socket)
	if c.target != none {
		_ = unix.Close(c.target)
	}
}
