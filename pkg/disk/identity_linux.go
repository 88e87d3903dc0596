package disk

import (
	"io/fs"
	"syscall"
)

// Identity returns the metadata that tells a file from an earlier one with the same size and modification time.
func Identity(info fs.FileInfo) (inode uint64, changeTime int64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ino, stat.Ctim.Nano()
}
