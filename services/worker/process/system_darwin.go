package process

import (
	"os"

	"golang.org/x/sys/unix"
)

func self() string {
	path, _ := os.Executable() // an empty path fails to start, and says so
	return path
}

// macOS has no subreaper, so a command that has detached itself from its parent is out of reach.
func adoptOrphans() error     { return nil }
func hideFromChildren() error { return nil }

func readTable() table {
	const zombie = 5 // SZOMB in sys/proc.h
	t := table{}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		info, parent := &all[i].Proc, int(all[i].Eproc.Ppid)
		if pid := int(info.P_pid); pid != parent {
			session, _ := unix.Getsid(pid)
			t[parent] = append(t[parent], entry{
				identity: identity{pid: pid, started: uint64(info.P_starttime.Nano())},
				session:  session, dead: info.P_stat == zombie,
			})
		}
	}
	return t
}
