package process

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func reading(text string) io.ReadCloser { return io.NopCloser(strings.NewReader(text)) }

func TestAPanicWhileReadingEndsOnlyThatOutput(t *testing.T) {
	delivered := 0
	readLines(reading("first\nsecond\n"), 100, func(Line) {
		delivered++
		panic("a bug")
	})
	if delivered != 1 {
		t.Errorf("%d lines were delivered, want 1", delivered)
	}
}

func TestStderrThatNobodyReadsHoldsNothingUpAndKeepsItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := readOutput(reading(""), reading(strings.Repeat("chatter\n", 1000)+"the cause\n"), 100)
		synctest.Wait()
		delivered := 0
		for range o.lines {
			delivered++
		}
		if delivered != queuedLines/2 {
			t.Errorf("%d lines were delivered, want %d", delivered, queuedLines/2)
		}
		if tail := o.stderrTail(); len(tail) > stderrTailBytes || !strings.HasSuffix(tail, "chatter\nthe cause") {
			t.Errorf("the tail is %q, want the end of stderr", tail)
		}
	})
}
