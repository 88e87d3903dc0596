package codex

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestTheCLIsOwnBackoffIsNoStatedWait(t *testing.T) {
	for _, c := range []struct {
		attempt, delayMS int
		want             time.Duration
	}{{1, 219, 0}, {5, 3400, 0}, {1, 998, 998 * time.Millisecond}, {5, 50000, 50 * time.Second}} {
		line := fmt.Sprintf("\x1b[3mretry.attempt\x1b[0m\x1b[2m=\x1b[0m%d retry.delay_ms=%d retry.layer=\"stream\"", c.attempt, c.delayMS)
		if event, _ := parseStatedWait(line); event.Delay != c.want {
			t.Errorf("%q states %v, want %v", line, event.Delay, c.want)
		}
	}
}

func TestOurOwnWaitsDoubleUntilTheModelRespondsAgain(t *testing.T) {
	var delays backoff
	var got []time.Duration
	for _, responses := range []int{0, 0, 0, 1, 1} {
		got = append(got, delays.next(responses))
	}
	want := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, time.Second, 2 * time.Second}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
