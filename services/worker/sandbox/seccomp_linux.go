package sandbox

import (
	"os"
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

type argumentTest struct {
	index     int
	condition bpf.JumpTest
	value     uint32
}

func refuse(errno unix.Errno, test *argumentTest, calls ...uint32) (rules []rule) {
	for _, call := range calls {
		rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_ERRNO | uint32(errno), test: test})
	}
	return rules
}

// callRules close what Landlock leaves open between processes of one user.
func callRules(supervised bool) []rule {
	notZero := func(index int) *argumentTest { return &argumentTest{index, bpf.JumpNotEqual, 0} }
	rules := slices.Concat(
		// The limits and the scheduling of other processes.
		refuse(unix.EPERM, notZero(0), unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR, unix.SYS_SETPRIORITY),
		refuse(unix.EPERM, notZero(1), unix.SYS_SETPRIORITY),
		// Keyrings and System V objects belong to the user, and so to all contexts.
		refuse(unix.EPERM, nil, unix.SYS_IOPRIO_SET, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_FANOTIFY_INIT,
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_TRUNCATE),
		// An attribute can hold a file's mode.
		refuse(unix.EOPNOTSUPP, nil, unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR),
		refuse(unix.EPROTONOSUPPORT, &argumentTest{2, bpf.JumpEqual, unix.IPPROTO_MPTCP}, unix.SYS_SOCKET),
		// What io_uring does passes no filter.
		refuse(unix.ENOSYS, nil, append(oldTimeCalls(), unix.SYS_IO_URING_SETUP)...),
	)
	if supervised {
		// The supervisor has to read a caller's memory, so a process that tries to hide it is told that it has.
		rules = append(rules, refuse(0, &argumentTest{0, bpf.JumpEqual, unix.PR_SET_DUMPABLE}, unix.SYS_PRCTL)...)
		for call := range supervisedCalls() {
			rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_USER_NOTIF})
		}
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
				load(argumentsOffset + 8*r.test.index), bpf.JumpIf{Cond: r.test.condition, Val: r.test.value, SkipFalse: 1}, then[0], load(callOffset),
			}
		}
		program = append(append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(then))}), then...)
	}
	return bpf.Assemble(append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}))
}

func filterCalls(supervisor *os.File) error {
	supervised := supervisor != nil && canSupervise()
	program, err := assemble(callRules(supervised))
	if err != nil {
		return err
	}
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW) // or older kernels slow the CLI down
	if supervised {
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return errno
	}
	if !supervised {
		return nil
	}
	// The listener closes on exec, so the CLI cannot answer for itself.
	return unix.Sendmsg(int(supervisor.Fd()), []byte{0}, unix.UnixRights(int(listener)), nil, 0)
}
