package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"
)

// This file lists the seccomp rules. Where a rule tests an argument, the first number is that argument's position.

// baseRules close what Landlock leaves open between the processes of one user.
func baseRules() []rule {
	return slices.Concat(
		// A process may change only its own limits and scheduling, which it names as process 0.
		refuse(unix.EPERM, differs(0, 0),
			unix.SYS_PRLIMIT64, unix.SYS_SETPRIORITY,
			unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR),
		refuse(unix.EPERM, differs(1, 0), unix.SYS_SETPRIORITY),
		refuse(unix.EPERM, nil, unix.SYS_IOPRIO_SET),
		// Keyrings belong to the user, and so to all conversations.
		refuse(unix.EPERM, nil, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL),
		// These watch or empty a file by its path alone.
		refuse(unix.EPERM, nil, unix.SYS_FANOTIFY_INIT, unix.SYS_TRUNCATE),
		// A lease on a file that conversations share would make the others wait to open it.
		refuse(unix.EACCES, equals(1, unix.F_SETLEASE), unix.SYS_FCNTL),
		// An extended attribute can hold a file's mode.
		refuse(unix.EOPNOTSUPP, nil,
			unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
			unix.SYS_FILE_SETATTR),
		refuse(unix.EPROTONOSUPPORT, equals(2, unix.IPPROTO_MPTCP), unix.SYS_SOCKET),
		refuse(unix.ENOSYS, nil, oldTimeCalls()...),
		// The operations of io_uring pass through no filter.
		refuse(unix.ENOSYS, nil, unix.SYS_IO_URING_SETUP),
	)
}

// ipcRules refuse System V objects, which belong to all conversations unless each has a namespace.
func ipcRules() []rule {
	return refuse(unix.EPERM, nil,
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
		unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL)
}

// truncationRules refuse an open that empties a file without asking to write it. Only an older Landlock needs them.
func truncationRules() []rule {
	const mask = unix.O_ACCMODE | unix.O_TRUNC
	rules := refuse(unix.ENOSYS, nil, unix.SYS_OPENAT2) // its flags lie in memory, which a filter cannot read
	for _, mode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} {
		rules = append(rules, refuse(unix.EACCES, hasBits(1, mask, mode|unix.O_TRUNC), oldOpenCalls()...)...)
		rules = append(rules, refuse(unix.EACCES, hasBits(2, mask, mode|unix.O_TRUNC), unix.SYS_OPENAT)...)
	}
	return rules
}

// fileFlagRules keep root from changing the flags of a file, which it could do to any of its own that it can open.
func fileFlagRules() []rule {
	const setExtendedFlags = 0x401c5820 // FS_IOC_FSSETXATTR
	var rules []rule
	for _, request := range []uint32{unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, setExtendedFlags} {
		rules = append(rules, refuse(unix.EPERM, equals(1, request), unix.SYS_IOCTL)...)
	}
	return rules
}

// supervisionRules hand the calls that change a file's metadata to the supervisor.
func supervisionRules() []rule {
	// The supervisor has to read a caller's memory, so a request to hide that returns success and does nothing.
	rules := refuse(0, equals(0, unix.PR_SET_DUMPABLE), unix.SYS_PRCTL)
	for call := range supervisedCalls() {
		rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_USER_NOTIF})
	}
	return rules
}

// moveRules hand the calls that may move a file to another folder to the supervisor. Only Landlock 1 needs them.
func moveRules() []rule {
	var rules []rule
	for call := range moveCalls() {
		rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_USER_NOTIF})
	}
	return rules
}

// isDatagram tests the type of a socket. A datagram can be sent anywhere without connecting. For a
// Unix socket SOCK_RAW means the same, and differs only in the lowest bit.
func isDatagram() *argumentTest { return hasBits(1, 0xe, unix.SOCK_DGRAM) }

// noUnixSocketRules keep root from its daemons by allowing no Unix socket but a connected pair.
func noUnixSocketRules() []rule {
	return slices.Concat(
		refuse(unix.EACCES, isDatagram(), unix.SYS_SOCKETPAIR),
		refuse(unix.EACCES, equals(0, unix.AF_UNIX), unix.SYS_SOCKET),
	)
}

// supervisedSocketRules keep root from its daemons by handing each connect to the supervisor. They
// must come last, since they allow all other families of socket outright.
func supervisedSocketRules() []rule {
	return slices.Concat(
		refuse(unix.EACCES, isDatagram(), unix.SYS_SOCKETPAIR),
		[]rule{
			{call: unix.SYS_CONNECT, action: unix.SECCOMP_RET_USER_NOTIF},
			{call: unix.SYS_SOCKET, action: unix.SECCOMP_RET_ALLOW, test: differs(0, unix.AF_UNIX)},
		},
		refuse(unix.EACCES, isDatagram(), unix.SYS_SOCKET),
	)
}
