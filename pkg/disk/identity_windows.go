package disk

import (
	"io/fs"
	"syscall"
)

// Identity returns what tells a file from an earlier one of the same size and time.
// Windows gives no inode or change time without opening the file. One that was replaced has
// another creation time.
func Identity(info fs.FileInfo) (inode uint64, changeTime int64) {
	return uint64(info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()), 0
}
