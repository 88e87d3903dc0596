package workspace

import "github.com/agentshim/agentshim/pkg/job"

const (
	// A worker takes work while this much is free, or a twentieth of a small disk.
	minFreeBytes = 32 << 20
	// With less than this free, a write has probably failed.
	exhaustedBytes = 128 << 10
)

// ErrDiskFull is why a worker with a full disk refuses a job.
var ErrDiskFull = job.Errorf(job.StoreError, "the worker's disk is full, so it takes no work: free space in SHIM_DATA_DIR")

// DiskIsFull reports whether the disk that holds dir has too little room for a worker to take work.
func DiskIsFull(dir string) bool { return spaceAt(dir).isLow() }

// space is the room on a file system, in bytes. The zero value means that it is unknown, and is neither low nor exhausted.
type space struct{ free, total uint64 }

func (s space) isLow() bool { return s.free < min(minFreeBytes, s.total/20) || s.isExhausted() }

func (s space) isExhausted() bool { return s.total > 0 && s.free < exhaustedBytes }
