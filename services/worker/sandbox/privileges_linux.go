package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// isRoot reports whether this process's user owns the system's files.
func isRoot() bool {
	if os.Geteuid() == 0 || os.Getuid() == 0 {
		return true
	}
	// A user namespace can give root another number. It shows all users that it does not know as this one.
	const unknownUser = 65534
	var proc unix.Stat_t
	return unix.Stat("/proc", &proc) == nil && int(proc.Uid) == os.Geteuid() && proc.Uid != unknownUser
}

// dropCapabilities takes every capability from the calling thread, and from all that it runs. See capabilities(7).
// Some of them pass Landlock: with CAP_SYS_ADMIN or CAP_PERFMON, a process can read any other's environment.
func dropCapabilities() error {
	// Without this, user 0 would get them all back at its next exec.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// This fails after the last one, and at once without CAP_SETPCAP. A bounding set gives nothing by itself.
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	var none [2]unix.CapUserData // the ambient set is emptied with these
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// checkWritable finds a folder that root could write only by its capabilities, before every command fails there.
func checkWritable(dirs []string) error {
	for _, dir := range dirs {
		if errors.Is(unix.Access(dir, unix.W_OK|unix.X_OK), unix.EACCES) {
			return fmt.Errorf("an agent gets none of root's privileges, so it cannot write in %s: "+
				"run agentshim as that folder's owner", dir)
		}
	}
	return nil
}
