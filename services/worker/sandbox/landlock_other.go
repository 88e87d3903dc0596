//go:build !linux

package sandbox

import (
	"errors"
	"os"
)

func kernelVersion() int { return 0 }
func canSupervise() bool { return false }

// Enter always fails, since only Linux has Landlock.
func Enter(Rules, *os.File) error { return errors.ErrUnsupported }

// Supervise has nothing to do.
func Supervise(*os.File, Rules) {}
