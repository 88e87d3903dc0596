package broker_test

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// eventsIn reads stored events.
func eventsIn(ctx context.Context, t rapid.TB, blobs blob.Store, texts []job.Text) []job.Event {
	t.Helper()
	var lines strings.Builder
	for _, text := range texts {
		lines.WriteString(text.Inline)
		if text.Blob == nil {
			continue
		}
		content, err := blob.Read(ctx, blobs, text.Blob)
		if err != nil {
			t.Fatalf("read a part of the events: %v", err)
		}
		lines.Write(content)
	}
	events, err := job.DecodeEvents(lines.String())
	if err != nil {
		t.Fatalf("%v", err)
	}
	return events
}

// refusingBlobs can be made to refuse new blobs, and counts the bytes of those that it takes.
type refusingBlobs struct {
	blob.Store
	refuses bool
	written int64
}

func (b *refusingBlobs) Create(ctx context.Context, owner string) blob.Writer {
	return refusingWriter{Writer: b.Store.Create(ctx, owner), blobs: b}
}

type refusingWriter struct {
	blob.Writer
	blobs *refusingBlobs
}

func (w refusingWriter) Write(content []byte) (int, error) {
	if w.blobs.refuses {
		return 0, blob.ErrUnreachable
	}
	w.blobs.written += int64(len(content))
	return w.Writer.Write(content)
}

// withEvents adds that many events, each of which says its number.
func withEvents(events []job.Event, count, size int) []job.Event {
	for range count {
		events = append(events, job.Event{Kind: job.EventText, Text: strconv.Itoa(len(events)) + strings.Repeat(".", size)})
	}
	return events
}

// wantFewParts sees that a step's record stays small, however the events came.
func wantFewParts(t rapid.TB, step job.Step) {
	t.Helper()
	if most := 1 + int(math.Log2(float64(step.EventCount()+1))); len(step.Events) > most {
		t.Fatalf("%d events lie in %d parts, want at most %d", step.EventCount(), len(step.Events), most)
	}
}

func TestAStepsEventsAreWholeAndInFewPartsHoweverTheyCome(t *testing.T) {
	t.Parallel()
	testenv.SeedRapid(t)
	messages := preparedBus(t)
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(t.Context(), rt, messages)
		blobs := &refusingBlobs{Store: w.blobs}
		w.UseBlobs(blobs)
		running := w.start(survivor("c"))
		var step job.Step
		var events []job.Event
		for range 40 {
			events = withEvents(events, rapid.IntRange(0, 20).Draw(rt, "count"), rapid.IntRange(0, 1000).Draw(rt, "size"))
			blobs.refuses = rapid.IntRange(0, 5).Draw(rt, "outage") == 5
			before := step.EventCount()
			var err error
			step, err = running.SaveStep(w.ctx, step, events)
			w.must(err)

			stored, err := w.Job(w.ctx, running.Job.ID)
			w.must(err)
			got := eventsIn(w.ctx, rt, w.blobs, stored.Step.EventTexts())
			wasRefused := blobs.refuses && len(got) == before
			if len(got) != step.EventCount() || len(got) != len(events) && !wasRefused {
				rt.Fatalf("%d of %d events are stored, and the step counts %d", len(got), len(events), step.EventCount())
			}
			if !slices.EqualFunc(got, events[:len(got)], func(a, b job.Event) bool { return a.Text == b.Text }) {
				rt.Fatalf("the stored events are not the turn's, in order")
			}
			wantFewParts(rt, step)
		}
	})
}

func TestStepsWithEverFewerEventsStillMakeFewParts(t *testing.T) {
	w := setUpWorld(t)
	running := w.start(survivor("c"))
	var step job.Step
	var events []job.Event
	for count := 40; count > 0; count-- {
		events = withEvents(events, count, 0)
		var err error
		step, err = running.SaveStep(w.ctx, step, events)
		w.must(err)
	}
	wantFewParts(t, step)
}

func TestEachEventIsWrittenOnlyAFewTimes(t *testing.T) {
	w := setUpWorld(t)
	blobs := &refusingBlobs{Store: w.blobs}
	w.UseBlobs(blobs)
	running := w.start(survivor("c"))
	var step job.Step
	var events []job.Event
	for range 256 {
		events = withEvents(events, 1, 9000)
		var err error
		step, err = running.SaveStep(w.ctx, step, events)
		w.must(err)
	}
	if times := blobs.written / int64(len(job.EncodeEvents(events))); times < 1 || times > 8 {
		t.Errorf("each event was written %d times, want at most 8", times)
	}
}

func TestAStepsEventsAreDeletedWhenTheirJobExpires(t *testing.T) {
	for name, end := range map[string]func(*worker, *refusingBlobs, []job.Event){
		"AfterACrash": func(running *worker, _ *refusingBlobs, _ []job.Event) {
			running.world.must(running.world.TakeBack(running.world.ctx, running.Job.ID))
		},
		"WhenTheLastEventsCannotBeStored": func(running *worker, blobs *refusingBlobs, events []job.Event) {
			blobs.refuses = true
			running.world.must(running.Finish(running.world.ctx, broker.Outcome{State: job.Completed, Events: events, Ran: true}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := setUpWorld(t, func(o *broker.Options) { o.KeepJobs = time.Nanosecond })
			blobs := &refusingBlobs{Store: w.blobs}
			w.UseBlobs(blobs)
			running := w.start(message("c"))
			events := withEvents(nil, 1, 9000)
			step, err := running.SaveStep(w.ctx, job.Step{}, events)
			w.must(err)
			end(running, blobs, withEvents(events, 1, 0))

			ended, err := w.Job(w.ctx, running.Job.ID)
			w.must(err)
			wantSame(t, "the first event", eventsIn(w.ctx, t, w.blobs, ended.Result.EventTexts())[:1], events)
			testenv.Eventually(t, 10*time.Second, "the job is archived", func() bool {
				w.must(w.Sweep(w.ctx))
				return w.job(running.Job.ID).Archived
			})
			wantSame(t, "the events are stored", w.exists(step.Events[0].Lines.Blob), false)
			w.wantCounter("stored/caller", 0)
		})
	}
}
