package sandbox

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	allowed    = unix.SECCOMP_RET_ALLOW
	supervised = unix.SECCOMP_RET_USER_NOTIF
)

func fails(errno unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(errno) }

// actionFor runs the compiled rules on a call in an interpreter, so that nothing is installed or called.
func actionFor(t *testing.T, rules []rule, arch, call uint32, arguments []uint32) uint32 {
	t.Helper()
	vm, err := bpf.NewVM(compile(rules))
	if err != nil {
		t.Fatal(err)
	}
	// This is struct seccomp_data, except that the interpreter loads each word as big-endian.
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[0:], call)
	binary.BigEndian.PutUint32(data[4:], arch)
	for i, argument := range arguments {
		binary.BigEndian.PutUint32(data[16+8*i:], argument)
	}
	action, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(action)
}

func TestRules(t *testing.T) {
	base := baseRules()
	truncation := truncationRules()
	noSockets := slices.Concat(base, noUnixSocketRules())
	all := slices.Concat(base, fileFlagRules(), supervisionRules(), supervisedSocketRules())
	tests := []struct {
		name      string
		rules     []rule
		call      uint32
		arguments []uint32
		want      uint32
	}{
		{"an ordinary call", all, unix.SYS_READ, nil, allowed},
		{"an x32 call", nil, 0x40000000 | unix.SYS_READ, nil, fails(unix.ENOSYS)},
		{"its own limits", base, unix.SYS_PRLIMIT64, []uint32{0}, allowed},
		{"another's limits", base, unix.SYS_PRLIMIT64, []uint32{7}, fails(unix.EPERM)},
		{"its own priority", base, unix.SYS_SETPRIORITY, []uint32{unix.PRIO_PROCESS, 0}, allowed},
		{"another's priority", base, unix.SYS_SETPRIORITY, []uint32{unix.PRIO_PROCESS, 7}, fails(unix.EPERM)},
		{"a keyring", base, unix.SYS_KEYCTL, nil, fails(unix.EPERM)},
		{"System V memory", ipcRules(), unix.SYS_SHMGET, nil, fails(unix.EPERM)},
		{"io_uring", base, unix.SYS_IO_URING_SETUP, nil, fails(unix.ENOSYS)},
		{"truncating to write", truncation, unix.SYS_OPENAT, []uint32{0, 0, unix.O_WRONLY | unix.O_TRUNC}, allowed},
		{"truncating to read", truncation, unix.SYS_OPENAT, []uint32{0, 0, unix.O_CLOEXEC | unix.O_TRUNC}, fails(unix.EACCES)},
		{"a file's flags", all, unix.SYS_IOCTL, []uint32{3, unix.FS_IOC_SETFLAGS}, fails(unix.EPERM)},
		{"a file's mode", all, unix.SYS_FCHMODAT, nil, supervised},
		{"hiding from the supervisor", all, unix.SYS_PRCTL, []uint32{unix.PR_SET_DUMPABLE}, fails(0)},
		{"connecting", all, unix.SYS_CONNECT, nil, supervised},
		{"UDP", all, unix.SYS_SOCKET, []uint32{unix.AF_INET, unix.SOCK_DGRAM}, allowed},
		{"MPTCP", all, unix.SYS_SOCKET, []uint32{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP}, fails(unix.EPROTONOSUPPORT)},
		{"a Unix stream", all, unix.SYS_SOCKET, []uint32{unix.AF_UNIX, unix.SOCK_STREAM}, allowed},
		{"a raw Unix socket", all, unix.SYS_SOCKET, []uint32{unix.AF_UNIX, unix.SOCK_RAW | unix.SOCK_CLOEXEC}, fails(unix.EACCES)},
		{"an unsupervised Unix stream", noSockets, unix.SYS_SOCKET, []uint32{unix.AF_UNIX, unix.SOCK_STREAM}, fails(unix.EACCES)},
		{"a pair of streams", noSockets, unix.SYS_SOCKETPAIR, []uint32{unix.AF_UNIX, unix.SOCK_STREAM}, allowed},
		{"a pair of datagrams", noSockets, unix.SYS_SOCKETPAIR, []uint32{unix.AF_UNIX, unix.SOCK_DGRAM}, fails(unix.EACCES)},
	}
	for _, test := range tests {
		if got := actionFor(t, test.rules, auditArch, test.call, test.arguments); got != test.want {
			t.Errorf("%s: the action is %#x, want %#x", test.name, got, test.want)
		}
	}
}

func TestAnotherArchitecturesCallsAreRefused(t *testing.T) {
	if got := actionFor(t, nil, unix.AUDIT_ARCH_I386, unix.SYS_READ, nil); got != fails(unix.ENOSYS) {
		t.Errorf("the action is %#x, want ENOSYS", got)
	}
}
