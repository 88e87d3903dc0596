package sandbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/pkg/config"
)

// Landlock lets a process change the mode and the times of any file of its user's whose path it knows,
// and paths show in other processes' command lines. So the kernel hands those calls to the keeper,
// which opens the file, sees where it lies, and makes the change itself. See seccomp_unotify(2).

const none = -1

// fileCall says which of a system call's arguments is which.
type fileCall struct {
	dir, path, value, flags int
	// apply is nil for a call that only looks, and that the kernel is left to carry out.
	apply func(file int, value uint64, memory *os.File) error
}

func supervisedCalls() map[uint32]fileCall {
	calls := oldSupervisedCalls()
	calls[unix.SYS_FCHMOD] = fileCall{dir: 0, path: none, value: 1, flags: none, apply: setMode}
	calls[unix.SYS_FCHMODAT] = fileCall{dir: 0, path: 1, value: 2, flags: none, apply: setMode}
	calls[unix.SYS_FCHMODAT2] = fileCall{dir: 0, path: 1, value: 2, flags: 3, apply: setMode}
	calls[unix.SYS_UTIMENSAT] = fileCall{dir: 0, path: 1, value: 2, flags: 3, apply: setTimes}
	calls[unix.SYS_INOTIFY_ADD_WATCH] = fileCall{dir: none, path: 1, flags: none}
	return calls
}

func ownDescriptor(file int) string { return "/proc/self/fd/" + strconv.Itoa(file) }

func setMode(file int, mode uint64, _ *os.File) error {
	return unix.Chmod(ownDescriptor(file), uint32(mode))
}

func setTimes(file int, address uint64, memory *os.File) error {
	var times []unix.Timespec // none means now
	if address != 0 {
		times = make([]unix.Timespec, 2)
		if binary.Read(io.NewSectionReader(memory, int64(address), 32), binary.NativeEndian, times) != nil {
			return unix.EFAULT
		}
	}
	return unix.UtimesNanoAt(file, "", times, unix.AT_EMPTY_PATH)
}

func canSupervise() bool {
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

// Supervise answers for the processes under the Enter that has the socket's other end, until all have ended.
func Supervise(socket *os.File, rules Rules) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, _ := unix.Recvmsg(int(socket.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	_ = socket.Close()
	if size < len(rights) {
		return // there is nothing to supervise, or the launcher has failed and says why
	}
	listener, calls := uintptr(binary.NativeEndian.Uint32(rights[unix.CmsgLen(0):])), supervisedCalls()
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, _ = unix.Poll(ready, -1); ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var n notification
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n))); errno != 0 {
			continue // the caller has been interrupted
		}
		call, answer := calls[n.call], response{id: n.id}
		if err := call.carryOut(&n, rules); err != nil {
			errno, _ := errors.AsType[unix.Errno](err)
			answer.errno = -int32(cmp.Or(errno, unix.EPERM))
		} else if call.apply == nil {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
	}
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
	found, err := os.Readlink(ownDescriptor(file))
	allowed := rules.Write
	if c.apply == nil {
		allowed = slices.Concat(rules.Write, rules.Read, SystemPaths())
	}
	if err != nil || !slices.ContainsFunc(allowed, func(dir string) bool { return config.Contains(dir, found) }) {
		return unix.EACCES
	}
	if c.apply == nil {
		return nil
	}
	return c.apply(file, n.arguments[c.value], memory)
}

// open finds the file as the caller would. Where that goes wrong, it still ends at a file that is then checked.
func (c fileCall) open(n *notification, caller string, memory *os.File) (int, error) {
	var path string
	if c.path != none && n.arguments[c.path] != 0 {
		text := make([]byte, unix.PathMax)
		size, _ := memory.ReadAt(text, int64(n.arguments[c.path])) // it may end at the edge of a page
		if path = unix.ByteSliceToString(text[:size]); path == "" && (c.flags == none || n.arguments[c.flags]&unix.AT_EMPTY_PATH == 0) {
			return 0, unix.ENOENT
		}
	}
	flags, base := unix.O_PATH|unix.O_CLOEXEC, caller+"/cwd"
	if c.dir != none && int32(n.arguments[c.dir]) != unix.AT_FDCWD {
		base = fmt.Sprint(caller, "/fd/", int32(n.arguments[c.dir]))
	}
	if path != "" && c.flags != none && n.arguments[c.flags]&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	switch rest, isOwn := strings.CutPrefix(path, "/proc/self/"); {
	case path == "":
		path = base
	case isOwn:
		path = caller + "/" + rest
	case !filepath.IsAbs(path):
		path = base + "/" + path
	}
	return unix.Open(path, flags, 0)
}
