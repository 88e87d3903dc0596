package sandbox

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// rule gives a system call an action. With a test, it does so only if that argument passes.
type rule struct {
	call, action uint32
	test         *argumentTest
}

// argumentTest compares the bits of an argument that are in the mask with a value.
type argumentTest struct {
	index     int
	mask      uint32
	condition bpf.JumpTest
	value     uint32
}

func notZero(index int) *argumentTest {
	return &argumentTest{index, math.MaxUint32, bpf.JumpNotEqual, 0}
}

func equals(index int, value uint32) *argumentTest { return hasBits(index, math.MaxUint32, value) }

func hasBits(index int, mask, value uint32) *argumentTest {
	return &argumentTest{index, mask, bpf.JumpEqual, value}
}

func refuse(errno unix.Errno, test *argumentTest, calls ...uint32) (rules []rule) {
	for _, call := range calls {
		rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_ERRNO | uint32(errno), test: test})
	}
	return rules
}

// callRules close what Landlock leaves open between processes of one user.
func callRules(version int) []rule {
	rules := slices.Concat(
		// The limits and the scheduling of other processes.
		refuse(unix.EPERM, notZero(0), unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM,
			unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR, unix.SYS_SETPRIORITY),
		refuse(unix.EPERM, notZero(1), unix.SYS_SETPRIORITY),
		// Keyrings and System V objects belong to the user, and so to all contexts.
		refuse(unix.EPERM, nil, unix.SYS_IOPRIO_SET, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_FANOTIFY_INIT,
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_TRUNCATE),
		// An attribute can hold a file's mode.
		refuse(unix.EOPNOTSUPP, nil, unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR),
		refuse(unix.EPROTONOSUPPORT, equals(2, unix.IPPROTO_MPTCP), unix.SYS_SOCKET),
		// What io_uring does passes no filter.
		refuse(unix.ENOSYS, nil, append(oldTimeCalls(), unix.SYS_IO_URING_SETUP)...),
	)
	if version < versionWithTruncation {
		rules = append(rules, truncationRules()...)
	}
	if isRoot() {
		rules = append(rules, fileFlagRules()...)
	}
	return rules
}

// truncationRules refuse an open that empties a file without asking to write it.
func truncationRules() []rule {
	rules := refuse(unix.ENOSYS, nil, unix.SYS_OPENAT2) // its flags lie where no filter can read them
	for _, mode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} {
		const mask = unix.O_ACCMODE | unix.O_TRUNC
		rules = append(rules, refuse(unix.EACCES, hasBits(1, mask, mode|unix.O_TRUNC), oldOpenCalls()...)...)
		rules = append(rules, refuse(unix.EACCES, hasBits(2, mask, mode|unix.O_TRUNC), unix.SYS_OPENAT)...)
	}
	return rules
}

// fileFlagRules refuse what user 0 could do to any of its files that it has open.
func fileFlagRules() []rule {
	const setExtendedFlags = 0x401c5820 // FS_IOC_FSSETXATTR
	var rules []rule
	for _, request := range []uint32{unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, setExtendedFlags} {
		rules = append(rules, refuse(unix.EPERM, equals(1, request), unix.SYS_IOCTL)...)
	}
	return rules
}

// socketRules keep root from the Unix sockets of its daemons. They come last, since they allow other sockets outright.
func socketRules(keeperConnects bool) []rule {
	// A datagram can be sent anywhere without connecting. SOCK_RAW is another name for it, and differs in the lowest bit.
	isDatagram := hasBits(1, 0xe, unix.SOCK_DGRAM)
	rules := refuse(unix.EACCES, isDatagram, unix.SYS_SOCKETPAIR)
	if !keeperConnects {
		return append(rules, refuse(unix.EACCES, equals(0, unix.AF_UNIX), unix.SYS_SOCKET)...)
	}
	isNotUnix := &argumentTest{index: 0, mask: math.MaxUint32, condition: bpf.JumpNotEqual, value: unix.AF_UNIX}
	rules = append(rules,
		rule{call: unix.SYS_CONNECT, action: unix.SECCOMP_RET_USER_NOTIF},
		rule{call: unix.SYS_SOCKET, action: unix.SECCOMP_RET_ALLOW, test: isNotUnix},
	)
	return append(rules, refuse(unix.EACCES, isDatagram, unix.SYS_SOCKET)...)
}

func supervisionRules() []rule {
	// The supervisor has to read a caller's memory, so a process that tries to hide it is told that it has.
	rules := refuse(0, equals(0, unix.PR_SET_DUMPABLE), unix.SYS_PRCTL)
	for call := range supervisedCalls() {
		rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_USER_NOTIF})
	}
	return rules
}

// assemble follows the layout of struct seccomp_data, on a little-endian machine.
func assemble(rules []rule) ([]bpf.RawInstruction, error) {
	const callOffset, archOffset, argumentsOffset, x32Calls = 0, 4, 16, 0x40000000
	load := func(offset int) bpf.Instruction { return bpf.LoadAbsolute{Off: uint32(offset), Size: 4} }
	foreign := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)} // another architecture has other numbers
	program := []bpf.Instruction{
		load(archOffset), bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: 1}, foreign,
		load(callOffset), bpf.JumpIf{Cond: bpf.JumpLessThan, Val: x32Calls, SkipTrue: 1}, foreign,
	}
	for _, r := range rules {
		then := []bpf.Instruction{bpf.RetConstant{Val: r.action}}
		if r.test != nil {
			then = []bpf.Instruction{
				load(argumentsOffset + 8*r.test.index),
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: r.test.mask},
				bpf.JumpIf{Cond: r.test.condition, Val: r.test.value, SkipFalse: 1},
				then[0],
				load(callOffset),
			}
		}
		program = append(append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(then))}), then...)
	}
	return bpf.Assemble(append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}))
}

// filterCalls returns the listener for a supervisor, or none.
func filterCalls(version int, supervised bool) (listener int, err error) {
	rules := callRules(version)
	guardsSockets := isRoot() && version < versionWithSockets
	if supervised && yamaAllowsSupervision() {
		all := slices.Concat(rules, supervisionRules())
		flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		if guardsSockets {
			keeperConnects := canBorrowSockets()
			all = append(all, socketRules(keeperConnects)...)
			if keeperConnects { // a signal must not restart a connect that the keeper has begun
				flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
			}
		}
		listener, err = install(all, flags)
		if !errors.Is(err, unix.EBUSY) {
			return listener, err
		}
		// A parent has the one listener. Check has seen that the operator chose to go without.
	}
	if guardsSockets {
		rules = append(rules, socketRules(false)...)
	}
	_, err = install(rules, 0)
	return none, err
}

// install filters the calling thread's calls. It returns a listener if the flags ask for one.
func install(rules []rule, flags uintptr) (listener int, err error) {
	program, err := assemble(rules)
	if err != nil {
		return 0, err
	}
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW // or older kernels slow the CLI down
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

// parentHasListener tries to install a listener, which is the only way to tell. A process can have just one.
func parentHasListener() bool {
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	if mode != unix.SECCOMP_MODE_FILTER {
		return false
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread and its filter end with this goroutine
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		listener, err := install(nil, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		if err == nil {
			_ = unix.Close(listener)
		}
		result <- err
	}()
	return errors.Is(<-result, unix.EBUSY)
}
