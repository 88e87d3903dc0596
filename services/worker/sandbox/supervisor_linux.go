package sandbox

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
)

// Landlock lets a process change the mode, the group and the times of any file of its user whose path it
// knows, and paths show in other processes' command lines. So seccomp hands those calls to a supervisor
// outside the sandbox, which opens the file, sees where it lies, and makes the change itself.
// See seccomp_unotify(2).

// checkSupervision says what keeps a supervisor from working here, if anything does.
func checkSupervision() error {
	if !yamaAllowsSupervision() {
		return errors.New("kernel.yama.ptrace_scope is above 1")
	}
	if parentHasListener() {
		return errors.New("a parent process holds the only seccomp listener (WSL2 does with networkingMode=mirrored in .wslconfig)")
	}
	return nil
}

// yamaAllowsSupervision reports whether a process may read the memory of its descendants.
func yamaAllowsSupervision() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // without Yama there is no such limit
	return strings.TrimSpace(string(scope)) < "2"
}

// Supervise answers the system calls of the processes in one sandbox, until all of them have ended.
// The socket's other end is given to Enter. Call Supervise on the thread that has called MapOwners, so that it finds the
// files that a caller sees. It never releases that thread.
func Supervise(socket *os.File, rules Rules) {
	files, _ := fdpass.Receive(socket, 1+len(CommonFolders())) // see Enter
	_ = socket.Close()
	if len(files) == 0 {
		return // either there is nothing to supervise, or Enter has failed and its caller says why
	}
	calls := listener{os.NewFile(uintptr(files[0]), "listener")}
	defer calls.Close() // from then on, the supervised calls fail

	// The supervisor must do no more to a file than the caller could.
	runtime.LockOSThread()
	if dropCapabilities() != nil {
		return
	}
	serve(calls, newAreas(rules, files[1:]))
}

func serve(calls listener, within areas) {
	fileCalls := supervisedCalls()
	moves := moveCalls()
	connections := newConnector(within.writable)
	mover := mover{writable: within.writable, unheard: map[uint32]move{}}
	for {
		n, ok := calls.next()
		if !ok {
			return
		}
		call := fileCalls[n.call]
		moveCall, isMove := moves[n.call]
		switch {
		case isMove:
			mover.answer(calls, n, moveCall)
		case n.call == unix.SYS_CONNECT:
			connections.start(n, func(err error) { calls.finish(n, err) })
		case call.change != nil:
			calls.finish(n, call.carryOut(n, within))
		default:
			if err := call.checkReadable(n, within); err != nil {
				calls.finish(n, err)
			} else {
				calls.letContinue(n)
			}
		}
	}
}

// notification is the kernel's struct seccomp_notif: a system call that waits for its answer.
type notification struct {
	id        uint64
	pid       uint32
	_         uint32 // flags
	call      uint32
	_         uint32 // architecture
	_         uint64 // instruction pointer
	arguments [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64 // return value
	errno int32
	flags uint32
}

// listener is the file on which the kernel hands over system calls. Answers may be sent from any goroutine.
type listener struct{ *os.File }

// next waits for a call. It reports false once no process is left in the sandbox.
func (l listener) next() (*notification, bool) {
	for {
		ready := []unix.PollFd{{Fd: int32(l.Fd()), Events: unix.POLLIN}}
		_, _ = unix.Poll(ready, -1)
		if ready[0].Revents&unix.POLLHUP != 0 {
			return nil, false
		}
		var n notification
		// Receiving fails if a signal has interrupted the caller meanwhile.
		if l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) == nil {
			return &n, true
		}
	}
}

// finish ends a call with the supervisor's result, and reports whether the caller was still waiting for it.
// An error that is no errno becomes EPERM.
func (l listener) finish(n *notification, result error) bool {
	answer := response{id: n.id}
	if result != nil {
		errno, _ := errors.AsType[unix.Errno](result)
		if errno == 0 {
			errno = unix.EPERM
		}
		answer.errno = -int32(errno)
	}
	return l.send(answer)
}

// letContinue has the kernel carry out a call as its caller made it.
func (l listener) letContinue(n *notification) {
	l.send(response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

// send reports false if the caller has ended, or a signal has interrupted it.
func (l listener) send(answer response) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) == nil
}

func (l listener) ioctl(request uintptr, argument unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, l.Fd(), request, uintptr(argument))
	if errno != 0 {
		return errno
	}
	return nil
}
