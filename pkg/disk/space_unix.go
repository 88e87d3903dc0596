//go:build unix

package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// A turn makes dozens of files, so a disk with fewer free inodes than this counts as full.
const minFreeInodes = 16

// SpaceAt measures the file system that holds dir.
func SpaceAt(dir string) Space {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return Space{}
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree // Root may use the reserved blocks too.
	}
	if stat.Files > 0 && stat.Ffree < minFreeInodes {
		blocks = 0
	}
	return Space{Free: blocks * uint64(stat.Bsize), Total: stat.Blocks * uint64(stat.Bsize)}
}
