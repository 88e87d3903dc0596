package workspace

import (
	"math"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// A worker takes work while this much is free, or a twentieth of a small disk.
const minFreeBytes = 32 << 20

// ErrDiskFull is why a worker with a full disk refuses a job.
var ErrDiskFull = job.Errorf(job.StoreError, "the worker's disk is full, so it takes no work: free space in SHIM_DATA_DIR")

// DiskIsFull reports whether the disk that holds dir has too little room for a worker to take work.
func DiskIsFull(dir string) bool { return isLow(disk.SpaceAt(dir)) }

func isLow(space disk.Space) bool {
	return space.Free < min(minFreeBytes, space.Total/20) || space.IsExhausted()
}

// FreeBytes returns the room on the disk that holds dir. If that is unknown, it returns more than any disk has.
func FreeBytes(dir string) int64 {
	space := disk.SpaceAt(dir)
	if space.Total == 0 {
		return math.MaxInt64
	}
	return int64(space.Free)
}
