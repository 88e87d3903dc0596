package process

import (
	"slices"
	"unsafe"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"
)

func members(job windows.Handle) []uintptr {
	var list struct {
		assigned, listed uint32
		ids              [4096]uintptr
	}
	// With more processes than that, the next look finds the rest.
	_ = windows.QueryInformationJobObject(job, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(&list)), uint32(unsafe.Sizeof(list)), nil)
	return slices.Clone(list.ids[:list.listed])
}

// readTable holds only the keepers' trees. A process whose parent has ended counts as its keeper's.
func readTable() table {
	t := table{}
	for keeper, job := range jobs.Range {
		ids := members(job.(windows.Handle))
		for _, id := range ids {
			p := &process.Process{Pid: int32(id)}
			started, err := p.CreateTime()
			if err != nil || int(id) == keeper {
				continue
			}
			parent, _ := p.Ppid()
			if !slices.Contains(ids, uintptr(parent)) {
				parent = int32(keeper.(int))
			}
			t[int(parent)] = append(t[int(parent)], entry{identity: identity{pid: int(id), started: uint64(started)}})
		}
	}
	return t
}
