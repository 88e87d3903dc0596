//go:build !linux

package sandbox

import (
	"errors"
	"os"
)

func kernelVersion() int      { return 0 }
func checkSupervision() error { return errors.ErrUnsupported }
func isRoot() bool            { return false }

// Enter always fails, since only Linux has Landlock.
func Enter(Rules, *os.File) error { return errors.ErrUnsupported }

// Supervise returns at once, since Enter has confined nothing.
func Supervise(*os.File, Rules) {}
