//go:build !linux

package sandbox

func kernelVersion() int { return 0 }

// Enter always fails, since only Linux has Landlock.
func Enter(Rules) error { return checkVersion(0, true) }
