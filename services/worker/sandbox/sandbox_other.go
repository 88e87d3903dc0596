//go:build !linux

package sandbox

import (
	"errors"
	"os"
	"syscall"
)

func kernelVersion() int      { return 0 }
func checkSupervision() error { return errors.ErrUnsupported }

// IsRoot is false, since the rules for root are Linux's.
func IsRoot() bool { return false }

// MapOwners does nothing, since Enter is going to fail.
func MapOwners(Rules) {}

// AddNamespaces does nothing, since Enter is going to fail.
func AddNamespaces(*syscall.SysProcAttr, Rules) {}

// Enter always fails, since only Linux has Landlock.
func Enter(Rules, *os.File) error { return errors.ErrUnsupported }

// Supervise returns at once, since Enter has confined nothing.
func Supervise(*os.File, Rules) {}
