package sandbox

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
)

// noFD stands for no file descriptor.
const noFD = -1

// Enter confines the calling thread for good, by rules that Survey has returned. Call it on a locked
// thread, just before that starts the program.
//
// supervisor is a socket whose other end is given to Supervise. If it is nil, changes of modes,
// owners and times are not confined.
func Enter(rules Rules, supervisor *os.File) error {
	var mounts *os.File
	if isRoot() {
		mounts, _ = mapOwners(slices.Concat(rules.Write, rules.Read)) // if this fails and was needed, checkWritable says so
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop the worker's capabilities: %w", err)
	}
	if isRoot() {
		if err := checkWritable(rules.Write); err != nil {
			return err
		}
	}
	// Landlock does not cover a file that the worker's parent left open. Every kernel with Landlock has this call.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	if rules.Version == 0 {
		return nil // Check has made sure that the operator chose this
	}
	if err := restrictPaths(rules); err != nil {
		return fmt.Errorf("confine the CLI to its folders: %w", err)
	}
	filter := filterUnsupervised
	if supervisor != nil && yamaAllowsSupervision() {
		filter = filterSupervised
	}
	listener, err := filter(rules.Version)
	if err != nil {
		return fmt.Errorf("filter the CLI's system calls: %w", err)
	}
	if listener == noFD {
		return nil
	}
	return sendToSupervisor(supervisor, listener, mounts)
}

// sendToSupervisor hands over the seccomp listener, and the mount namespace if there is one. Both
// are closed on exec, so the CLI cannot answer its own calls.
func sendToSupervisor(socket *os.File, listener int, mounts *os.File) error {
	if mounts == nil {
		return fdpass.Send(socket, listener)
	}
	defer runtime.KeepAlive(mounts)
	return fdpass.Send(socket, listener, int(mounts.Fd()))
}
