package worker

import "golang.org/x/sys/windows"

func spaceAt(dir string) (s space) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(path, &s.free, &s.total, nil) != nil {
		return space{}
	}
	return s
}
