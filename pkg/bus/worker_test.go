package bus

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestAMessageReachesOnlyItsWorker(t *testing.T) {
	b := newBus(t)
	received := make(chan WorkerMessage, 1)
	stop, err := b.OnWorkerMessage("w1", func(message WorkerMessage) bool {
		received <- message
		return true
	})
	must(t, err)
	defer stop()

	if _, err := b.SendToWorker(t.Context(), "w2", WorkerMessage{StopJob: "job"}); !errors.Is(err, ErrNoWorker) {
		t.Errorf("a message to an absent worker gave %v, want ErrNoWorker", err)
	}
	sent := WorkerMessage{Work: new(workFor("claude", "job"))}
	if accepted, err := b.SendToWorker(t.Context(), "w1", sent); !accepted || err != nil {
		t.Errorf("got %v, %v; want the message accepted", accepted, err)
	}
	if got := receive(t, received); !reflect.DeepEqual(got, sent) {
		t.Errorf("the worker got %+v, want %+v", got, sent)
	}
}

func TestATakeoverIsOfferedToEveryWorker(t *testing.T) {
	b := newBus(t)
	for _, worker := range []string{"w1", "w2", "w3"} {
		stop, err := b.OnTakeover("claude", worker, func(takeover Takeover) bool { return takeover.Directory == "/on/"+worker })
		must(t, err)
		defer stop()
	}
	for _, worker := range []string{"w1", "w2", "w3"} {
		if got := b.FindSuccessor(t.Context(), "claude", Takeover{Directory: "/on/" + worker, Overdue: true}); got != worker {
			t.Errorf("the successor is %q, want %s", got, worker)
		}
	}
	if got := b.FindSuccessor(t.Context(), "claude", Takeover{Directory: "/elsewhere"}); got != "" {
		t.Errorf("%s took over a folder that no worker has", got)
	}
}

func TestEveryWorkerReportsItsLoad(t *testing.T) {
	b := newBus(t)
	if loads, err := b.WorkerLoads(t.Context()); loads == nil || len(loads) > 0 || err != nil {
		t.Errorf("without workers, WorkerLoads = %#v, %v; want an empty list", loads, err)
	}
	want := []WorkerLoad{{Agent: "claude", Name: "w1", Running: 1}, {Agent: "claude", Name: "w2", Warm: 2}}
	for _, load := range want {
		stop, err := b.OnLoadRequest(func() WorkerLoad { return load })
		must(t, err)
		defer stop()
	}
	// On a busy machine an answer may miss the window.
	var got []WorkerLoad
	for range 20 {
		var err error
		got, err = b.WorkerLoads(t.Context())
		must(t, err)
		if len(got) == 2 && slices.Contains(got, want[0]) && slices.Contains(got, want[1]) {
			return
		}
	}
	t.Errorf("WorkerLoads = %v, want %v", got, want)
}

// Processes of different releases share the bus, so these subjects and bodies must not change.
func TestRequestsKeepTheirSubjectsAndJSON(t *testing.T) {
	b := newBus(t)
	ctx := t.Context()
	seen := make(chan *nats.Msg, 1)
	stop, err := subscribe(b.conn, "agentshim.>", everyWorker, func(message *nats.Msg) {
		seen <- message
		// The server itself answers for the queue.
		if message.Reply != "" && message.Subject != workSubject("claude", "j") {
			_ = message.Respond([]byte("null"))
		}
	})
	must(t, err)
	defer stop()

	work := workFor("claude", "j")
	work.Pinned = true
	work.Trace = map[string]string{"traceparent": "t"}
	const workJSON = `{"jobId":"j","context":{"caller":"owner","agent":"claude","id":"chat"},"pinned":true,"trace":{"traceparent":"t"}}`
	takeover := Takeover{
		LastWorker: "w",
		Workspace:  job.Workspace{Folder: "f"},
		Directory:  "/d",
		LastTurn:   time.Unix(0, 0).UTC(),
		Overdue:    true,
	}
	for _, c := range []struct {
		send          func()
		subject, body string
	}{
		{func() { _ = b.Enqueue(ctx, work) }, "agentshim.work.claude.j", workJSON},
		{func() { _, _ = b.Offer(ctx, work) }, "agentshim.offer.claude", workJSON},
		{func() { _, _ = b.SendToWorker(ctx, "w", WorkerMessage{Work: &work}) }, "agentshim.worker.w", `{"work":` + workJSON + `}`},
		{func() { _, _ = b.SendToWorker(ctx, "w", WorkerMessage{StopJob: "j"}) }, "agentshim.worker.w", `{"stop":"j"}`},
		{func() { _, _ = b.SendToWorker(ctx, "w", WorkerMessage{RemoveFolder: "f"}) }, "agentshim.worker.w", `{"drop":"f"}`},
		{func() { _, _ = b.Progress(ctx, "w", ProgressRequest{"j", 3}) }, "agentshim.progress.w", `{"jobId":"j","from":3}`},
		{func() { _, _ = b.Readiness(ctx, "claude", "p") }, "agentshim.ready.claude", `"p"`},
		{func() { _, _ = b.WorkerLoads(ctx) }, "agentshim.census", ""},
		{func() { b.AnnounceEvents("j") }, "agentshim.news.j", ""},
		{func() { b.IsAwaited(ctx, "j") }, "agentshim.news.j", "null"},
		{
			func() { b.FindSuccessor(ctx, "claude", takeover) },
			"agentshim.vacancy.claude",
			`{"holder":"w","place":{"folder":"f"},"directory":"/d","lastTurn":"1970-01-01T00:00:00Z","overdue":true}`,
		},
	} {
		c.send()
		if got := receive(t, seen); got.Subject != c.subject || string(got.Data) != c.body {
			t.Errorf("got %s %s, want %s %s", got.Subject, got.Data, c.subject, c.body)
		}
	}
}

func TestAnswersKeepTheirJSON(t *testing.T) {
	b := newBus(t)
	stopReadiness, err := b.OnReadiness("claude", func(profile string) Readiness {
		return Readiness{Ready: true, Version: "2", Tested: "1", Login: profile, Problem: "none", Limits: []string{"some"}}
	})
	must(t, err)
	defer stopReadiness()
	stopLoad, err := b.OnLoadRequest(func() WorkerLoad { return WorkerLoad{Agent: "claude", Name: "w", Running: 1, Capacity: 2, Warm: 3} })
	must(t, err)
	defer stopLoad()

	for subject, want := range map[string]string{
		"agentshim.ready.claude": `{"ready":true,"version":"2","tested":"1","login":"p","problem":"none","limits":["some"]}`,
		"agentshim.census":       `{"agent":"claude","name":"w","running":1,"capacity":2,"warm":3}`,
	} {
		reply, err := b.conn.Request(subject, []byte(`"p"`), time.Minute)
		must(t, err)
		if string(reply.Data) != want {
			t.Errorf("%s answered %s, want %s", subject, reply.Data, want)
		}
	}
}
