package process

import (
	"strings"
	"testing"
)

func TestAPanicWhileReadingEndsOnlyThatOutput(t *testing.T) {
	delivered := 0
	readLines(strings.NewReader("first\nsecond\n"), 100, func(Line) {
		delivered++
		panic("a bug")
	})
	if delivered != 1 {
		t.Errorf("%d lines were delivered, want 1", delivered)
	}
}
