package disk

import (
	"io/fs"
	"syscall"
)

// Identity returns the metadata that tells a file from an earlier one with the same size and modification time.
// Windows gives no inode or change time without opening the file, so the creation time stands in for the inode.
func Identity(info fs.FileInfo) (inode uint64, changeTime int64) {
	attributes := info.Sys().(*syscall.Win32FileAttributeData)
	return uint64(attributes.CreationTime.Nanoseconds()), 0
}
