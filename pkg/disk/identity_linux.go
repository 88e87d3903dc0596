package disk

import (
	"io/fs"
	"syscall"
)

// Identity returns what tells a file from an earlier one of the same size and time.
func Identity(info fs.FileInfo) (inode uint64, changeTime int64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ino, stat.Ctim.Nano()
}
