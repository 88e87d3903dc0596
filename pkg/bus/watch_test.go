package bus

import (
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
)

func startWatch(t *testing.T, b *Bus, jobID string, willDeliver bool) *Watch {
	t.Helper()
	watch, err := b.Watch(jobID, willDeliver)
	must(t, err)
	t.Cleanup(watch.Stop)
	watch.Confirm()
	return watch
}

// askAwaited is IsAwaited without its short time limit, which a busy machine would exceed.
func askAwaited(t *testing.T, b *Bus, jobID string) bool {
	t.Helper()
	awaited, err := request[bool](t.Context(), b.conn, jobSubject(jobID), nil)
	must(t, err)
	return awaited
}

func TestWatch(t *testing.T) {
	b := newBus(t)
	ended := func(id string) *job.Job { return &job.Job{ID: id, Request: job.Request{Kind: job.KindTurn}} }

	t.Run("every watcher of a job gets its events and its end", func(t *testing.T) {
		watches := []*Watch{startWatch(t, b, "a", true), startWatch(t, b, "a", false)}
		must(t, b.AnnounceEnd(ended("other")))
		b.AnnounceEvents("a")
		must(t, b.AnnounceEnd(ended("a")))
		for _, watch := range watches {
			receive(t, watch.Updated)
			if got := receive(t, watch.Ended); got.ID != "a" {
				t.Errorf("the job %s ended, want a", got.ID)
			}
		}
	})

	t.Run("announcements that nobody takes merge, and block nothing", func(t *testing.T) {
		watch := startWatch(t, b, "b", true)
		for range 3 {
			b.AnnounceEvents("b")
			must(t, b.AnnounceEnd(ended("b")))
		}
		askAwaited(t, b, "b") // Its answer comes after all the above.
		if len(watch.Updated) != 1 || len(watch.Ended) != 1 {
			t.Errorf("%d updates and %d ends are waiting, want one of each", len(watch.Updated), len(watch.Ended))
		}
	})

	t.Run("a record that cannot be decoded is ignored", func(t *testing.T) {
		watch := startWatch(t, b, "c", true)
		must(t, b.conn.Publish(jobSubject("c"), []byte(`{"format":999}`)))
		must(t, b.AnnounceEnd(ended("c")))
		if got := receive(t, watch.Ended); got.ID != "c" {
			t.Errorf("got the job %q, want c", got.ID)
		}
	})

	t.Run("a job is awaited only while a watcher will deliver it", func(t *testing.T) {
		startWatch(t, b, "d", false)
		if askAwaited(t, b, "d") {
			t.Error("a job that is only observed is awaited")
		}
		delivering := startWatch(t, b, "e", true)
		if !askAwaited(t, b, "e") {
			t.Error("a job that will be delivered is not awaited")
		}
		delivering.Stop()
		if b.IsAwaited(t.Context(), "e") {
			t.Error("a job is still awaited after its watch has stopped")
		}
	})
}
