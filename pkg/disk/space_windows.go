package disk

import "golang.org/x/sys/windows"

// SpaceAt measures the file system that holds dir.
func SpaceAt(dir string) Space {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return Space{}
	}
	var s Space
	if err := windows.GetDiskFreeSpaceEx(path, &s.Free, &s.Total, nil); err != nil {
		return Space{}
	}
	return s
}
