package bases

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStoringGivesWayToJobsButIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var jobs traffic
		p := newPacer(&jobs)
		wantPause := func(when string, want time.Duration) {
			t.Helper()
			start := time.Now()
			p.pause(t.Context())
			if got := time.Since(start); got != want {
				t.Errorf("%s, the pause took %v, want %v", when, got, want)
			}
		}
		wantPause("with no job", 0)
		jobs.announce()
		wantPause("after a job has come", headStart)
		jobs.announce()
		wantPause("right after a pause", 0)
		time.Sleep(headStart)
		jobs.announce()
		time.AfterFunc(time.Millisecond, p.hurry)
		wantPause("when the turn waits for its base", time.Millisecond)
	})
}
