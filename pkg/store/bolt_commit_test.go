package store

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

func TestAFileThatCannotGrowCountsAsAFullDisk(t *testing.T) {
	// bbolt makes its error in the same way, so that only the text tells the cause.
	cannotGrow := func(cause error) error { return fmt.Errorf("file resize error: truncate store.db: %s", cause.Error()) }
	tests := []struct {
		err  error
		want bool
	}{
		{nil, false},
		{cannotGrow(syscall.ENOSPC), true},
		{cannotGrow(syscall.EDQUOT), true},
		{cannotGrow(syscall.EIO), false},
		{errors.Join(ErrUncertain, syscall.ENOSPC), false},
	}
	for _, test := range tests {
		if got := isRefusedForSpace(test.err); got != test.want {
			t.Errorf("isRefusedForSpace(%v) = %v, want %v", test.err, got, test.want)
		}
	}
}
