package pack

import (
	"io/fs"
	"syscall"
)

func identity(info fs.FileInfo) (inode uint64, changeTime int64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ino, stat.Ctimespec.Nano()
}
