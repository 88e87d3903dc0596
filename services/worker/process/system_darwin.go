package process

import (
	"os"

	"golang.org/x/sys/unix"
)

// self returns the path of this binary.
func self() string {
	path, _ := os.Executable() // starting an empty path fails with its own error
	return path
}

// adoptOrphans does nothing, since macOS has no subreaper. A command that has detached itself from its parent is out of reach.
func adoptOrphans() error { return nil }

func hideFromChildren() error { return nil }

func readTable() table {
	const zombie = 5 // SZOMB in sys/proc.h
	t := table{}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		info := &all[i].Proc
		pid := int(info.P_pid)
		parent := int(all[i].Eproc.Ppid)
		if pid == parent {
			continue // the kernel is its own parent
		}
		session, _ := unix.Getsid(pid)
		t[parent] = append(t[parent], entry{
			identity: identity{pid: pid, started: uint64(info.P_starttime.Nano())},
			session:  session,
			dead:     info.P_stat == zombie,
		})
	}
	return t
}
