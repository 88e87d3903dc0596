package sandbox

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// filterSupervised filters the calling thread's system calls, and returns the listener for a
// supervisor. If there can be no listener, it does as filterUnsupervised.
func filterSupervised(sandbox Rules) (listener int, err error) {
	rules := append(commonRules(sandbox), supervisionRules()...)
	if sandbox.Version < versionWithRefer {
		rules = append(rules, moveRules()...)
	}
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if mustGuardSockets(sandbox) {
		if canBorrowSockets() {
			rules = append(rules, supervisedSocketRules()...)
			// A signal must not restart a connect that the supervisor has begun.
			flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
		} else {
			rules = append(rules, noUnixSocketRules()...)
		}
	}
	listener, err = install(rules, flags)
	if errors.Is(err, unix.EBUSY) {
		// A parent holds the only listener. Check has made sure that the operator chose to go without.
		return filterUnsupervised(sandbox)
	}
	return listener, err
}

// filterUnsupervised filters the calling thread's system calls. The listener is always noFD.
func filterUnsupervised(sandbox Rules) (listener int, err error) {
	rules := commonRules(sandbox)
	if mustGuardSockets(sandbox) {
		rules = append(rules, noUnixSocketRules()...)
	}
	_, err = install(rules, 0)
	return noFD, err
}

// commonRules returns the rules that hold with or without a supervisor.
func commonRules(sandbox Rules) []rule {
	rules := baseRules()
	if !sandbox.hasCommonFolders() {
		rules = append(rules, ipcRules()...)
	}
	if sandbox.Version < versionWithTruncation {
		rules = append(rules, truncationRules()...)
	}
	if sandbox.Root {
		rules = append(rules, fileFlagRules()...)
	}
	return rules
}

// mustGuardSockets reports whether Landlock alone would let the process reach daemons that obey root.
func mustGuardSockets(sandbox Rules) bool {
	return sandbox.Root && sandbox.Version < versionWithSockets
}

// install adds a filter to the calling thread. It returns a listener if the flags ask for one.
func install(rules []rule, flags uintptr) (listener int, err error) {
	program, err := bpf.Assemble(compile(rules))
	if err != nil {
		return 0, err
	}
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW // otherwise older kernels slow the CLI down with Spectre mitigations
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

// parentHasListener reports whether this process has inherited a filter with a listener. A process
// can have only one, and the only way to tell is to try to install another.
func parentHasListener() bool {
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	if mode != unix.SECCOMP_MODE_FILTER {
		return false
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // it is never unlocked, so the thread and its filter end with this goroutine
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		listener, err := install(nil, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		if err == nil {
			_ = unix.Close(listener)
		}
		result <- err
	}()
	return errors.Is(<-result, unix.EBUSY)
}
