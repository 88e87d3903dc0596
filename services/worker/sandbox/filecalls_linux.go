package sandbox

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// absent is the position of an argument that a call does not have.
const absent = -1

// fileCall describes a supervised system call that names a file.
type fileCall struct {
	// These are positions of arguments. value is the first of those that say what to change.
	dir   int
	path  int
	value int
	flags int
	// noFollow is set for a call that never follows a symbolic link at the end of its path.
	noFollow bool
	// change makes the change, given the arguments from value on. It is nil for a call that only
	// watches the file, which the kernel is left to carry out.
	change func(file int, values []uint64, memory io.ReaderAt) error
}

// supervisedCalls returns the calls by their numbers.
func supervisedCalls() map[uint32]fileCall {
	calls := oldSupervisedCalls()
	calls[unix.SYS_FCHMOD] = fileCall{dir: 0, path: absent, value: 1, flags: absent, change: setMode}
	calls[unix.SYS_FCHMODAT] = fileCall{dir: 0, path: 1, value: 2, flags: absent, change: setMode}
	calls[unix.SYS_FCHMODAT2] = fileCall{dir: 0, path: 1, value: 2, flags: 3, change: setMode}
	calls[unix.SYS_FCHOWN] = fileCall{dir: 0, path: absent, value: 1, flags: absent, change: setOwner}
	calls[unix.SYS_FCHOWNAT] = fileCall{dir: 0, path: 1, value: 2, flags: 4, change: setOwner}
	calls[unix.SYS_UTIMENSAT] = fileCall{dir: 0, path: 1, value: 2, flags: 3, change: setTimes}
	calls[unix.SYS_INOTIFY_ADD_WATCH] = fileCall{dir: absent, path: 1, value: absent, flags: absent}
	return calls
}

// carryOut makes the call's change, if the file lies where the rules allow writing.
func (c fileCall) carryOut(n *notification, within areas) error {
	err := c.withFile(n, within.writable, func(file int, from caller) error {
		return c.change(file, n.arguments[c.value:], from.memory)
	})
	setsTimesToNow := n.call == unix.SYS_UTIMENSAT && n.arguments[c.value] == 0
	if errors.Is(err, unix.EACCES) && setsTimesToNow {
		return c.withFile(n, within.packs, leaveAlone)
	}
	return err
}

func leaveAlone(int, caller) error { return nil }

// checkReadable fails unless the call's file lies where the rules allow reading.
func (c fileCall) checkReadable(n *notification, within areas) error {
	return c.withFile(n, within.readable, leaveAlone)
}

// withFile opens the file that a call names, and calls use if it lies in the allowed area.
// The check and the use are both of the open file, so the caller cannot swap it in between.
func (c fileCall) withFile(n *notification, allowed area, use func(file int, from caller) error) error {
	from, err := openCaller(n)
	if err != nil {
		return err
	}
	defer from.close()
	file, err := c.open(n, from, allowed)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	return use(file, from)
}

func (c fileCall) open(n *notification, from caller, allowed area) (int, error) {
	var path string
	if c.path != absent && n.arguments[c.path] != 0 {
		path = from.readPath(n.arguments[c.path])
		if path == "" && !c.hasFlag(n, unix.AT_EMPTY_PATH) {
			return 0, unix.ENOENT
		}
	}
	flags := 0
	// An empty path means base itself, which is a link in /proc that must be followed.
	if c.noFollow || (path != "" && c.hasFlag(n, unix.AT_SYMLINK_NOFOLLOW)) {
		flags = unix.O_NOFOLLOW
	}
	return allowed.open(from, from.base(n, c.dir), path, flags)
}

func (c fileCall) hasFlag(n *notification, flag uint64) bool {
	return c.flags != absent && n.arguments[c.flags]&flag != 0
}

func setMode(file int, values []uint64, _ io.ReaderAt) error {
	mode := uint32(values[0])
	var info unix.Stat_t
	if err := unix.Fstat(file, &info); err != nil {
		return err
	}
	if info.Mode&unix.S_IFMT != unix.S_IFDIR && IsRoot() {
		mode &^= unix.S_ISUID | unix.S_ISGID // whoever ran the file would be root
	}
	return unix.Chmod(ownDescriptor(file), mode)
}

func setOwner(file int, values []uint64, _ io.ReaderAt) error {
	err := unix.Fchownat(file, "", int(int32(values[0])), int(int32(values[1])), unix.AT_EMPTY_PATH)
	// As user 0, tar and `cp -p` expect to be able to give files away, and fail if they cannot.
	if os.Geteuid() == 0 && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL)) {
		return nil
	}
	return err
}

func setTimes(file int, values []uint64, memory io.ReaderAt) error {
	address := int64(values[0])
	if address == 0 {
		return unix.UtimesNanoAt(file, "", nil, unix.AT_EMPTY_PATH) // no times mean now
	}
	times := make([]unix.Timespec, 2)
	if binary.Read(io.NewSectionReader(memory, address, int64(binary.Size(times))), binary.NativeEndian, times) != nil {
		return unix.EFAULT
	}
	return unix.UtimesNanoAt(file, "", times, unix.AT_EMPTY_PATH)
}
