package sandbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock lets a process change the mode, the group and the times of any file of its user's whose path it knows,
// and paths show in other processes' command lines. So the kernel hands those calls to the keeper,
// which opens the file, sees where it lies, and makes the change itself. See seccomp_unotify(2).

const none = -1

// fileCall says which of a system call's arguments is which.
type fileCall struct {
	dir, path, value, flags int
	noFollow                bool
	// apply gets the arguments from value on. It is nil for a call that only looks, and that the kernel is left to carry out.
	apply func(file int, values []uint64, memory *os.File) error
}

func supervisedCalls() map[uint32]fileCall {
	calls := oldSupervisedCalls()
	calls[unix.SYS_FCHMOD] = fileCall{dir: 0, path: none, value: 1, flags: none, apply: setMode}
	calls[unix.SYS_FCHMODAT] = fileCall{dir: 0, path: 1, value: 2, flags: none, apply: setMode}
	calls[unix.SYS_FCHMODAT2] = fileCall{dir: 0, path: 1, value: 2, flags: 3, apply: setMode}
	calls[unix.SYS_FCHOWN] = fileCall{dir: 0, path: none, value: 1, flags: none, apply: setOwner}
	calls[unix.SYS_FCHOWNAT] = fileCall{dir: 0, path: 1, value: 2, flags: 4, apply: setOwner}
	calls[unix.SYS_UTIMENSAT] = fileCall{dir: 0, path: 1, value: 2, flags: 3, apply: setTimes}
	calls[unix.SYS_INOTIFY_ADD_WATCH] = fileCall{dir: none, path: 1, flags: none}
	return calls
}

func ownDescriptor(file int) string { return "/proc/self/fd/" + strconv.Itoa(file) }

func setMode(file int, values []uint64, _ *os.File) error {
	mode := uint32(values[0])
	var info unix.Stat_t
	if err := unix.Fstat(file, &info); err != nil {
		return err
	}
	if info.Mode&unix.S_IFMT != unix.S_IFDIR && isRoot() {
		mode &^= unix.S_ISUID | unix.S_ISGID // whoever ran the file would be root
	}
	return unix.Chmod(ownDescriptor(file), mode)
}

func setOwner(file int, values []uint64, _ *os.File) error {
	err := unix.Fchownat(file, "", int(int32(values[0])), int(int32(values[1])), unix.AT_EMPTY_PATH)
	// As user 0, tar and `cp -p` expect to be able to give files away, and fail if they cannot.
	if os.Geteuid() == 0 && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL)) {
		return nil
	}
	return err
}

func setTimes(file int, values []uint64, memory *os.File) error {
	address := values[0]
	var times []unix.Timespec // none means now
	if address != 0 {
		times = make([]unix.Timespec, 2)
		if binary.Read(io.NewSectionReader(memory, int64(address), 32), binary.NativeEndian, times) != nil {
			return unix.EFAULT
		}
	}
	return unix.UtimesNanoAt(file, "", times, unix.AT_EMPTY_PATH)
}

// checkSupervision says what keeps the keeper from its part, if anything does.
func checkSupervision() error {
	if !yamaAllowsSupervision() {
		return errors.New("kernel.yama.ptrace_scope is above 1")
	}
	if parentHasListener() {
		return errors.New("a parent process holds the only seccomp listener (WSL2 does with networkingMode=mirrored in .wslconfig)")
	}
	return nil
}

func yamaAllowsSupervision() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // without Yama there is no such limit
	return strings.TrimSpace(string(scope)) < "2"
}

// notification and response are the kernel's struct seccomp_notif and struct seccomp_notif_resp.
type notification struct {
	id        uint64
	pid, _    uint32
	call, _   uint32
	_         uint64
	arguments [6]uint64
}

type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// sendToSupervisor hands over the listener, and the mount namespace if there is one.
// Both close on exec, so the CLI cannot answer for itself.
func sendToSupervisor(socket *os.File, listener int, mounts *os.File) error {
	files := []int{listener}
	if mounts != nil {
		files = append(files, int(mounts.Fd()))
	}
	defer runtime.KeepAlive(mounts)
	return unix.Sendmsg(int(socket.Fd()), []byte{0}, unix.UnixRights(files...), nil, 0)
}

// receiveFiles returns nothing if there is nothing to supervise, or if the launcher has failed and says why.
func receiveFiles(socket *os.File) []int {
	defer socket.Close()
	rights := make([]byte, unix.CmsgSpace(2*4))
	_, size, _, _, _ := unix.Recvmsg(int(socket.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	messages, _ := unix.ParseSocketControlMessage(rights[:size])
	if len(messages) == 0 {
		return nil
	}
	files, _ := unix.ParseUnixRights(&messages[0])
	return files
}

// Supervise answers for the processes under the Enter that has the socket's other end, until all have ended.
// It keeps its goroutine's thread for good.
func Supervise(socket *os.File, rules Rules) {
	files := receiveFiles(socket)
	if len(files) == 0 {
		return
	}
	listener := os.NewFile(uintptr(files[0]), "listener")
	defer listener.Close() // from then on, the calls fail
	// A call must find the files that its caller sees, and do no more to them than its caller could.
	runtime.LockOSThread()
	if len(files) > 1 && joinMounts(files[1]) != nil {
		return
	}
	if dropCapabilities() != nil {
		return
	}
	calls := supervisedCalls()
	connections := newConnector(rules)
	for {
		ready := []unix.PollFd{{Fd: int32(files[0]), Events: unix.POLLIN}}
		_, _ = unix.Poll(ready, -1)
		if ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var n notification
		if control(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != nil {
			continue // the caller has been interrupted
		}
		if n.call == unix.SYS_CONNECT {
			connections.start(&n, func(err error) { respond(listener, response{id: n.id}, err) })
			continue
		}
		call := calls[n.call]
		answer := response{id: n.id}
		if call.apply == nil {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		respond(listener, answer, call.carryOut(&n, rules))
	}
}

// respond sends the answer, or the failure in its place.
func respond(listener *os.File, answer response, failure error) {
	if failure != nil {
		errno, _ := errors.AsType[unix.Errno](failure)
		answer = response{id: answer.id, errno: -int32(cmp.Or(errno, unix.EPERM))}
	}
	_ = control(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) // the caller may be gone
}

func control(listener *os.File, request uintptr, argument unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener.Fd(), request, uintptr(argument))
	if errno != 0 {
		return errno
	}
	return nil
}

// liesIn reports whether an open file is in one of the folders.
func liesIn(dirs []string, file int) bool {
	path, err := os.Readlink(ownDescriptor(file))
	return err == nil && containsAny(dirs, path)
}

func (c fileCall) carryOut(n *notification, rules Rules) error {
	caller := "/proc/" + strconv.Itoa(int(n.pid))
	memory, err := os.Open(caller + "/mem")
	if err != nil {
		return err
	}
	defer memory.Close()
	file, err := c.open(n, caller, memory)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	allowed := rules.Write
	if c.apply == nil {
		allowed = slices.Concat(rules.Write, rules.Read, rules.Public, SystemPaths())
	}
	if !liesIn(allowed, file) {
		return unix.EACCES
	}
	if c.apply == nil {
		return nil
	}
	return c.apply(file, n.arguments[c.value:], memory)
}

// open finds the file as the caller would. Where that goes wrong, it still ends at a file that is then checked.
func (c fileCall) open(n *notification, caller string, memory *os.File) (int, error) {
	var path string
	if c.path != none && n.arguments[c.path] != 0 {
		text := make([]byte, unix.PathMax)
		size, _ := memory.ReadAt(text, int64(n.arguments[c.path])) // it may end at the edge of a page
		path = unix.ByteSliceToString(text[:size])
		if path == "" && (c.flags == none || n.arguments[c.flags]&unix.AT_EMPTY_PATH == 0) {
			return 0, unix.ENOENT
		}
	}
	flags := unix.O_PATH | unix.O_CLOEXEC
	base := caller + "/cwd"
	if c.dir != none && int32(n.arguments[c.dir]) != unix.AT_FDCWD {
		base = fmt.Sprint(caller, "/fd/", int32(n.arguments[c.dir]))
	}
	if c.noFollow || path != "" && c.flags != none && n.arguments[c.flags]&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	return unix.Open(asSeenBy(caller, base, path), flags, 0)
}

// asSeenBy returns our path to what the caller means by a path that starts at base.
func asSeenBy(caller, base, path string) string {
	rest, isOwn := strings.CutPrefix(path, "/proc/self/")
	switch {
	case path == "":
		return base
	case isOwn:
		return caller + "/" + rest
	case !filepath.IsAbs(path):
		return base + "/" + path
	}
	return path
}
