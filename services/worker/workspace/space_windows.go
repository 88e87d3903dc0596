package workspace

import "golang.org/x/sys/windows"

func spaceAt(dir string) space {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return space{}
	}
	var s space
	if err := windows.GetDiskFreeSpaceEx(path, &s.free, &s.total, nil); err != nil {
		return space{}
	}
	return s
}
