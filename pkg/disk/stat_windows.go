package disk

import (
	"io/fs"
	"os"
)

// Allocated returns a file's size, since Windows says no more without opening the file.
func Allocated(info fs.FileInfo) int64 { return info.Size() }

// Blocks returns a file's size, for the same reason.
func Blocks(info fs.FileInfo) int64 { return info.Size() }

// HasHardLinks reports false, since Windows says no more without opening the file.
func HasHardLinks(fs.FileInfo) bool { return false }

// Ownership returns zeros, as git does on Windows.
func Ownership(fs.FileInfo) (device, user, group uint32) { return 0, 0, 0 }

// Holes reports none on Windows.
func Holes(*os.File, int64) []Range { return nil }
