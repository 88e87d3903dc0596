package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// C libraries use utimensat in place of these.
func oldTimeCalls() []uint32 { return []uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT} }

func oldOpenCalls() []uint32 { return []uint32{unix.SYS_OPEN} }

func oldSupervisedCalls() map[uint32]fileCall {
	return map[uint32]fileCall{
		unix.SYS_CHMOD:  {dir: none, path: 0, value: 1, flags: none, apply: setMode},
		unix.SYS_CHOWN:  {dir: none, path: 0, value: 1, flags: none, apply: setOwner},
		unix.SYS_LCHOWN: {dir: none, path: 0, value: 1, flags: none, noFollow: true, apply: setOwner},
	}
}
