package testenv

import (
	"runtime"
	"testing"
)

func TestTwoAllocatorsInTheSameRangeGiveDifferentPorts(t *testing.T) {
	// The two stand for separate test processes, of which the first has not started its server yet.
	first := &portAllocator{last: ports.last}
	second := &portAllocator{last: ports.last}
	taken := first.next()
	if got := second.next(); got == taken {
		t.Errorf("both allocators gave %s", got)
	}
	runtime.KeepAlive(first)
}
