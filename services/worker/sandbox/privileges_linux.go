package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// IsRoot reports whether this process's user owns the system's files.
func IsRoot() bool {
	if os.Geteuid() == 0 || os.Getuid() == 0 {
		return true
	}
	// A user namespace can give root another number, which shows as the owner of /proc. It shows
	// every user that it does not map as unknownUser.
	const unknownUser = 65534
	var proc unix.Stat_t
	return unix.Stat("/proc", &proc) == nil && int(proc.Uid) == os.Geteuid() && proc.Uid != unknownUser
}

// dropCapabilities takes every capability from the calling thread, and from all that it runs. See capabilities(7).
// Some capabilities bypass Landlock: with CAP_SYS_ADMIN or CAP_PERFMON, a process can read any other's environment.
func dropCapabilities() error {
	// Without this, user 0 would get them all back at its next exec.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Dropping fails after the last capability, and at once without CAP_SETPCAP. That is harmless,
	// since the bounding set grants nothing by itself.
	for capability := uintptr(0); ; capability++ {
		if unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) != nil {
			break
		}
	}
	var empty [2]unix.CapUserData // emptying these sets also empties the ambient set
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &empty[0])
}

// checkWritable fails for a folder that root could write only by its capabilities. Otherwise every
// command would fail there, with no hint of why.
func checkWritable(dirs []string) error {
	for _, dir := range dirs {
		// A folder in /tmp is missing if saveCovered could not reach it.
		if err := unix.Access(dir, unix.W_OK|unix.X_OK); errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("an agent gets none of root's privileges, so it cannot write in %s: "+
				"run agentshim as that folder's owner", dir)
		}
	}
	return nil
}
