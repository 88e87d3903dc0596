//go:build !linux

package process

import "github.com/shirou/gopsutil/v4/process"

func privateMemory(pid int) int64 {
	info, err := (&process.Process{Pid: int32(pid)}).MemoryInfo()
	if err != nil {
		return 0
	}
	return int64(info.RSS)
}

func executable(pid int) string {
	path, _ := (&process.Process{Pid: int32(pid)}).Exe() // the process may have ended
	return path
}
