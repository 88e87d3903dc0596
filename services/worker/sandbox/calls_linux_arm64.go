package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// arm64 has none of the older calls that calls_linux_amd64.go lists.

func oldTimeCalls() []uint32                  { return nil }
func oldOpenCalls() []uint32                  { return nil }
func oldSupervisedCalls() map[uint32]fileCall { return map[uint32]fileCall{} }
func oldMoveCalls() map[uint32]moveCall       { return map[uint32]moveCall{} }
