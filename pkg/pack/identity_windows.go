package pack

import (
	"io/fs"
	"syscall"
)

// Windows gives no inode or change time without opening the file. One that was replaced has
// another creation time.
func identity(info fs.FileInfo) (inode uint64, changeTime int64) {
	return uint64(info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()), 0
}
