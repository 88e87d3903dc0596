package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// The "old" calls are those that newer architectures, such as arm64, do not have.

// oldTimeCalls can be refused, since C libraries use utimensat in their place.
func oldTimeCalls() []uint32 { return []uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT} }

func oldOpenCalls() []uint32 { return []uint32{unix.SYS_OPEN} }

func oldSupervisedCalls() map[uint32]fileCall {
	return map[uint32]fileCall{
		unix.SYS_CHMOD:  {dir: absent, path: 0, value: 1, flags: absent, change: setMode},
		unix.SYS_CHOWN:  {dir: absent, path: 0, value: 1, flags: absent, change: setOwner},
		unix.SYS_LCHOWN: {dir: absent, path: 0, value: 1, flags: absent, noFollow: true, change: setOwner},
	}
}

func oldMoveCalls() map[uint32]moveCall {
	return map[uint32]moveCall{
		unix.SYS_RENAME: {oldDir: absent, oldPath: 0, newDir: absent, newPath: 1, flags: absent},
		unix.SYS_LINK:   {oldDir: absent, oldPath: 0, newDir: absent, newPath: 1, flags: absent, isLink: true},
	}
}
