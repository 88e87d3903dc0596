package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

// admit returns the context of a new call of ann's.
func (f *fixture) admit(memory *budget.Budget) (context.Context, *budget.Call) {
	f.t.Helper()
	ctx, call, err := memory.Admit(f.t.Context(), f.ann.Caller.ID)
	testenv.Must(f.t, err)
	f.t.Cleanup(call.End)
	return ctx, call
}

func TestAReplyHoldsTheMemoryOfItsPage(t *testing.T) {
	f := newFixture(t)
	j := f.start(f.ann, message("c", "hello"))
	f.Finish(j, gatewaytest.Answer(strings.Repeat("\x01", 2<<20)))
	memory := budget.New(700 << 20)
	for maxChars, wantMiB := range map[float64]int64{100: 0, 1 << 20: 19} { // each character takes six bytes in JSON
		ctx, call := f.admit(memory)
		args := api.ReadJob{JobRef: api.JobRef{JobID: j.ID}, TextRange: api.TextRange{Offset: 5}}
		args.MaxChars = &maxChars
		page, err := f.Texts.Read(ctx, f.ann, args)
		testenv.Must(t, err)
		wantEqual(t, "the next offset", *page.NextOffset, 5+int(maxChars))
		wantEqual(t, "the MiB in use", memory.InUse()>>20, wantMiB)
		call.End()
	}
}

func TestOnlyCallsThatWouldWaitAreRefusedWhenTooManyDo(t *testing.T) {
	f := newFixture(t)
	memory := budget.New(256 << 20)
	for range memory.MaxWaitingCalls() {
		ctx, _ := f.admit(memory)
		testenv.Must(t, budget.BeginWait(ctx, 1))
	}
	ctx, _ := f.admit(memory)
	_, err := f.Turns.Send(ctx, f.ann, message("c", "hello"))
	wantRefusal(t, err, job.Busy)
	wantEqual(t, "the jobs that were started", len(f.Accepted), 0)

	atOnce := message("c", "hello")
	atOnce.WaitS = new(0.0)
	reply, err := f.Turns.Send(ctx, f.ann, atOnce)
	testenv.Must(t, err)
	wait := api.WaitForJob{JobRef: api.JobRef{JobID: reply.Turn.JobID}}
	_, err = f.Waits.ForJob(ctx, f.ann, wait)
	wantError(t, err, "SHIM_GATEWAY_MEMORY_MB")

	f.Finish(<-f.Accepted, gatewaytest.Answer("done"))
	answer, err := f.Waits.ForJob(ctx, f.ann, wait)
	testenv.Must(t, err)
	wantEqual(t, "the answer", answer.Text, "done")
}

func TestStoredEventsComeInPages(t *testing.T) {
	f := newFixture(t)
	j := f.start(f.ann, message("c", "hello"))
	outcome := gatewaytest.Answer("done")
	for i := range 300 {
		outcome.Events = append(outcome.Events, job.Event{Kind: job.EventText, AtMS: int64(i), Text: strings.Repeat("x", 2000)})
	}
	f.Finish(j, outcome)

	const from = 100
	var events []job.Event
	testenv.Must(t, f.Waits.Stream(t.Context(), f.ann, j, api.Position{Next: from}, func(update api.JobUpdate) error {
		events = append(events, update.Events...)
		if len(update.Events) > 70 || update.Next != from+len(events) {
			t.Errorf("an update has %d events, and ends before number %d", len(update.Events), update.Next)
		}
		return nil
	}))
	wantEqual(t, "the events", events, outcome.Events[from:])
}

func TestTheAgentsTextIsTheSameInAnyPages(t *testing.T) {
	testenv.SeedRapid(t)
	kinds := []job.EventKind{job.EventText, job.EventToolCall, job.EventRetry, job.EventThought}
	event := rapid.Custom(func(t *rapid.T) job.Event {
		return job.Event{Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Text: "x"}
	})
	rapid.Check(t, func(t *rapid.T) {
		pages := rapid.SliceOf(rapid.SliceOfN(event, 0, 3)).Draw(t, "pages")
		var text agentText
		var got string
		for _, page := range pages {
			got += text.next(page)
		}
		if want := job.AgentText(slices.Concat(pages...)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestAListIsReadInBatchesAndEndsWhenItIsLarge(t *testing.T) {
	read := func(batch broker.Page) (numbers []int, next string, err error) {
		var first int
		_, _ = fmt.Sscan(batch.Cursor, &first) // the first cursor is empty
		for i := range min(batch.Limit, listBatch, 130-first) {
			numbers = append(numbers, first+i)
		}
		if end := first + len(numbers); end < 130 {
			next = fmt.Sprint(end)
		}
		return numbers, next, nil
	}
	for _, test := range []struct {
		limit, entryBytes, want int
		next                    string
	}{
		{limit: 1000, entryBytes: 1, want: 130},
		{limit: 120, entryBytes: 1, want: 120, next: "120"},
		{limit: 1000, entryBytes: MaxListBytes / 70, want: 100, next: "100"},
	} {
		entryOf := func(number int) (int, int64) { return number, int64(test.entryBytes) }
		entries, next, err := readList(&budget.Reservation{}, broker.Page{Limit: test.limit}, read, entryOf)
		if err != nil || len(entries) != test.want || entries[test.want-1] != test.want-1 || next != test.next {
			t.Errorf("%+v gives %d entries, %q, %v", test, len(entries), next, err)
		}
	}
}
