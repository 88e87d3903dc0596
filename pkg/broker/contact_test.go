package broker

import (
	"testing"
	"time"
)

func TestAProcessIsSettledOnlyAfterHalfALeaseInTouch(t *testing.T) {
	c := &contact{broker: &Broker{options: Options{Lease: 10 * time.Second}}}
	now := time.Now()
	// wantSettling has the store answer once a second, and sees that the sixth answer is the first to be enough.
	wantSettling := func(after string) {
		t.Helper()
		for second := range 6 {
			c.note(now, true)
			if got, want := c.isSettled(now), second == 5; got != want {
				t.Errorf("%d s after %s, being settled is %v, want %v", second, after, got, want)
			}
			now = now.Add(time.Second)
		}
	}
	wantSettling("the start")

	now = now.Add(time.Minute)
	if c.isSettled(now) {
		t.Error("a process that has just woken is settled before it has asked the store")
	}
	wantSettling("a sleep")

	c.note(now, false)
	wantSettling("an outage")

	now = now.Add(-time.Hour)
	wantSettling("the clock was set back")
}
