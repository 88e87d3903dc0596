package sandbox

import (
	"errors"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Docker and systemd do whatever root asks on their Unix sockets, and before version 9 Landlock does not
// cover those. So the supervisor connects on behalf of root's processes, and lets a Unix socket lead only
// into the folders that they may write. It has to make every connection itself, of any family: if it only
// checked the call, the caller could then swap the socket and the address.

const (
	// familyBytes is the size of the family with which every address starts.
	familyBytes = 2
	// maxAddressBytes is the size of the kernel's struct sockaddr_storage.
	maxAddressBytes = 128
	// maxConnecting bounds the threads that wait for blocking sockets.
	maxConnecting = 1024
	// pidfdThread is PIDFD_THREAD, of Linux 6.9.
	pidfdThread = unix.O_EXCL
)

// canBorrowSockets reports whether pidfd_getfd works. A container without CAP_SYS_PTRACE refuses it.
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
	if errors.Is(err, unix.EINVAL) { // An older kernel knows only whole processes, whose threads share their files.
		handle, err = unix.PidfdOpen(processOf(thread), 0)
	}
	if err != nil {
		return 0, err
	}
	defer unix.Close(handle)
	return unix.PidfdGetfd(handle, descriptor, 0)
}

var processInStatus = regexp.MustCompile(`(?m)^Tgid:\s*(\d+)`)

// processOf returns the ID of a thread's process, or 0 if the thread has ended.
func processOf(thread int) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/status")
	match := processInStatus.FindSubmatch(status)
	if match == nil {
		return 0
	}
	process, _ := strconv.Atoi(string(match[1]))
	return process
}

// connector carries out calls of connect.
type connector struct {
	writable area
	// hasOwnNetwork allows abstract sockets, since each network namespace has its own.
	hasOwnNetwork bool
	// observe, if set, is told of each call that has valid arguments. err is the call's result.
	observe func(call *connectCall, err error)
	// connecting holds a token for each call that is under way.
	connecting chan struct{}
}

func newConnector(writable area) connector {
	return connector{writable: writable, connecting: make(chan struct{}, maxConnecting)}
}

// start checks a call at once, and connects in the background, since a blocking socket can take long.
// It calls done with the result.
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
		runtime.LockOSThread() // it is never unlocked, so the thread ends with this goroutine
		err := dropCapabilities()
		if err == nil {
			err = call.connect()
		}
		if c.observe != nil {
			c.observe(call, err)
		}
		call.close()
		<-c.connecting
		done(err)
	}()
}

// connectCall holds copies of the arguments of connect, which its caller cannot change.
type connectCall struct {
	socket  int
	address []byte
	// target is the file of the Unix socket that the address names, or noFD.
	target int
}

// prepare copies and checks a call's arguments.
func (c connector) prepare(n *notification) (*connectCall, error) {
	size := uint32(n.arguments[2])
	if size < familyBytes || size > maxAddressBytes {
		return nil, unix.EINVAL
	}
	from, err := openCaller(n)
	if err != nil {
		return nil, err
	}
	defer from.close()
	address := make([]byte, size)
	if _, err := from.memory.ReadAt(address, int64(n.arguments[1])); err != nil {
		return nil, unix.EFAULT
	}
	socket, err := borrow(int(n.pid), int(int32(n.arguments[0])))
	if err != nil {
		return nil, err
	}
	call := &connectCall{socket: socket, address: address, target: noFD}
	family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err == nil && family == unix.AF_UNIX {
		call.target, err = c.openTarget(from, address)
	}
	if err != nil {
		if c.observe != nil {
			c.observe(call, err)
		}
		call.close()
		return nil, err
	}
	return call, nil
}

// openTarget opens the file of a Unix socket, if it lies in a writable folder. It refuses an abstract
// socket, since the supervisor is outside the scope to which Landlock would hold that.
func (c connector) openTarget(from caller, address []byte) (int, error) {
	path := unix.ByteSliceToString(address[familyBytes:])
	if path == "" && c.hasOwnNetwork {
		return noFD, nil
	}
	if path == "" {
		return noFD, unix.EACCES
	}
	return c.writable.open(from, from.cwd(), path, 0)
}

func (c *connectCall) connect() error {
	if c.target != noFD {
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
	if c.target != noFD {
		_ = unix.Close(c.target)
	}
}
