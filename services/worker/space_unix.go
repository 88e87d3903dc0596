//go:build unix

package worker

import (
	"os"

	"golang.org/x/sys/unix"
)

// A turn makes dozens of files.
const minFreeInodes = 16

func spaceAt(dir string) space {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return space{}
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree // with those that are reserved for root
	}
	if stat.Files > 0 && stat.Ffree < minFreeInodes {
		blocks = 0
	}
	return space{free: blocks * uint64(stat.Bsize), total: stat.Blocks * uint64(stat.Bsize)}
}
