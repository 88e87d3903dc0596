package bases

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// busyWorker is a Lull that always takes this long.
type busyWorker time.Duration

func (b busyWorker) Wait(ctx context.Context, hurry <-chan struct{}) {
	select {
	case <-time.After(time.Duration(b)):
	case <-hurry:
	case <-ctx.Done():
	}
}

func TestStoringGivesWayToJobsButIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(busyWorker(time.Second))
		wantPause := func(when string, want time.Duration) {
			t.Helper()
			start := time.Now()
			p.pause(t.Context())
			if got := time.Since(start); got != want {
				t.Errorf("%s, the pause took %v, want %v", when, got, want)
			}
		}
		wantPause("at first", time.Second)
		wantPause("right after a pause", 0)
		time.Sleep(time.Second)
		first := p.hurry()
		second := p.hurry()
		first()
		wantPause("while a turn waits for its base", 0)
		second()
		wantPause("when none waits any more", time.Second)
	})
}
