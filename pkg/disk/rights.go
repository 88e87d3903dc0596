package disk

import (
	"io/fs"
	"os"
)

// Rights are those of one folder's owner, for a process that runs as root on behalf of an agent with no more than these.
// The zero value leaves every check to the kernel.
type Rights struct {
	isLimited   bool
	user, group uint32
}

// RightsOfOwner returns the rights of a folder's owner if this process is root, and otherwise the zero value.
func RightsOfOwner(folder fs.FileInfo) Rights {
	_, user, group := Ownership(folder)
	return Rights{isLimited: os.Geteuid() == 0, user: user, group: group}
}

// MayRead reports whether a file may be read, or a folder be listed and entered.
func (r Rights) MayRead(info fs.FileInfo) bool {
	if info.IsDir() {
		return r.has(info, 0o5)
	}
	return r.has(info, 0o4)
}

// MayWriteIn reports whether entries may be added to a folder, and taken from it.
func (r Rights) MayWriteIn(folder fs.FileInfo) bool { return r.has(folder, 0o3) }

func (r Rights) has(info fs.FileInfo, needed fs.FileMode) bool {
	if !r.isLimited {
		return true
	}
	mode := info.Mode()
	switch _, user, group := Ownership(info); {
	case user == r.user:
		mode >>= 6
	case group == r.group:
		mode >>= 3
	}
	return mode&needed == needed
}

// IsOwn reports whether a file belongs to the user that this process runs as.
func IsOwn(info fs.FileInfo) bool {
	_, user, _ := Ownership(info)
	return int(user) == os.Geteuid()
}
