package process

import (
	"slices"
	"unsafe"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"
)

// members returns the IDs of up to 4096 processes in a job object. Callers ask again until there are none.
func members(jobObject windows.Handle) []uintptr {
	// This is JOBOBJECT_BASIC_PROCESS_ID_LIST.
	var list struct {
		assigned uint32
		listed   uint32
		ids      [4096]uintptr
	}
	_ = windows.QueryInformationJobObject(jobObject, windows.JobObjectBasicProcessIdList,
		uintptr(unsafe.Pointer(&list)), uint32(unsafe.Sizeof(list)), nil)
	return slices.Clone(list.ids[:list.listed])
}

// readTable lists only the reapers' trees. A process whose parent has ended counts as a child of its reaper.
func readTable() table {
	t := table{}
	for reaper, jobObject := range jobObjects.Range {
		ids := members(jobObject.(windows.Handle))
		for _, id := range ids {
			member := &process.Process{Pid: int32(id)}
			started, err := member.CreateTime()
			if err != nil || int(id) == reaper {
				continue
			}
			parent, _ := member.Ppid()
			if !slices.Contains(ids, uintptr(parent)) {
				parent = int32(reaper.(int))
			}
			t[int(parent)] = append(t[int(parent)], entry{identity: identity{pid: int(id), started: uint64(started)}})
		}
	}
	return t
}
