//go:build unix

package workspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// A turn makes dozens of files, so a disk with fewer free inodes than this counts as full.
const minFreeInodes = 16

func spaceAt(dir string) space {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return space{}
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree // Root may use the reserved blocks too.
	}
	if stat.Files > 0 && stat.Ffree < minFreeInodes {
		blocks = 0
	}
	return space{free: blocks * uint64(stat.Bsize), total: stat.Blocks * uint64(stat.Bsize)}
}
