package bus

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func openQueue(t *testing.T, b *Bus, agent string) *Queue {
	t.Helper()
	queue, err := b.Queue(t.Context(), agent)
	must(t, err)
	return queue
}

// takeNext returns the next work in a queue, or the zero Work if the wait ends without any.
func takeNext(t *testing.T, queue *Queue) Work {
	t.Helper()
	var taken Work
	must(t, queue.Next(t.Context(), func(work Work) bool {
		taken = work
		return true
	}))
	return taken
}

func TestQueue(t *testing.T) {
	b := newBus(t)

	t.Run("work is taken in order, once, and only by its agent", func(t *testing.T) {
		for _, work := range []Work{workFor("a", "1"), workFor("other", "2"), workFor("a", "3"), workFor("a", "1"), workFor("a", "4")} {
			must(t, b.Enqueue(t.Context(), work))
		}
		queue := openQueue(t, b, "a")
		got := []string{takeNext(t, queue).JobID, takeNext(t, queue).JobID, takeNext(t, queue).JobID}
		if want := []string{"1", "3", "4"}; !slices.Equal(got, want) {
			t.Errorf("got the jobs %v, want %v", got, want)
		}
	})

	t.Run("work that is declined goes to another worker", func(t *testing.T) {
		must(t, b.Enqueue(t.Context(), workFor("b", "1")))
		must(t, openQueue(t, b, "b").Next(t.Context(), func(Work) bool { return false }))
		if got := takeNext(t, openQueue(t, b, "b")); got.JobID != "1" {
			t.Errorf("got %v, want the job 1", got)
		}
	})

	t.Run("a message that cannot be decoded is dropped", func(t *testing.T) {
		_, err := b.js.Publish(t.Context(), workSubject("c", "1"), []byte("not JSON"))
		must(t, err)
		queue := openQueue(t, b, "c")
		got := []string{takeNext(t, queue).JobID}
		for _, jobID := range []string{"2", "3"} {
			must(t, b.Enqueue(t.Context(), workFor("c", jobID)))
			got = append(got, takeNext(t, queue).JobID)
		}
		if want := []string{"", "2", "3"}; !slices.Equal(got, want) {
			t.Errorf("got the jobs %q, want %q", got, want)
		}
	})

	t.Run("a wait that is cancelled is no error", func(t *testing.T) {
		queue := openQueue(t, b, "d")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		must(t, queue.Next(ctx, func(work Work) bool {
			t.Errorf("got %v from an empty queue", work)
			return true
		}))
	})

	t.Run("HasQueued counts work until it is taken", func(t *testing.T) {
		queue := openQueue(t, b, "e")
		if b.HasQueued(t.Context(), "e") || b.HasQueued(t.Context(), "unknown") {
			t.Error("an empty queue has work")
		}
		must(t, b.Enqueue(t.Context(), workFor("e", "1")))
		must(t, queue.Next(t.Context(), func(Work) bool {
			if !b.HasQueued(t.Context(), "e") {
				t.Error("work that a worker is still deciding on does not count")
			}
			return true
		}))
	})
}

func TestAnOfferGoesToOneWorkerOfItsAgent(t *testing.T) {
	b := newBus(t)
	offered := make(chan string, 10)
	take := func(work Work) bool {
		offered <- work.JobID
		return work.JobID == "wanted"
	}
	stopFirst, err := b.OnOffer("claude", take)
	must(t, err)
	stopSecond, err := b.OnOffer("claude", take)
	must(t, err)

	for _, jobID := range []string{"wanted", "unwanted"} {
		taken, err := b.Offer(t.Context(), workFor("claude", jobID))
		if taken != (jobID == "wanted") || err != nil {
			t.Errorf("Offer(%s) = %v, %v", jobID, taken, err)
		}
		if got := receive(t, offered); got != jobID {
			t.Errorf("a worker was offered %s, want %s", got, jobID)
		}
	}
	if _, err := b.Offer(t.Context(), workFor("codex", "wanted")); !errors.Is(err, ErrNoWorker) {
		t.Errorf("an offer to another agent gave %v, want ErrNoWorker", err)
	}
	stopFirst()
	stopSecond()
	if _, err := b.Offer(t.Context(), workFor("claude", "wanted")); !errors.Is(err, ErrNoWorker) || len(offered) > 0 {
		t.Errorf("an offer to stopped workers gave %v, with %d offers too many; want ErrNoWorker", err, len(offered))
	}
}
