package service

import (
	"errors"
	"fmt"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestOnlyItsCallerAndAnAdminKnowOfAJob(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	ref := api.JobRef{JobID: f.start(f.ann, message("c", "hello")).ID}

	_, statusErr := f.Jobs.Status(ctx, f.bob, ref)
	_, killErr := f.Jobs.Kill(ctx, f.bob, api.KillJob{JobRef: ref})
	_, readErr := f.Texts.Read(ctx, f.bob, api.ReadJob{JobRef: ref})
	_, waitErr := f.Waits.ForJob(ctx, f.bob, api.WaitForJob{JobRef: ref, TimeoutMS: new(0.0)})
	_, exportErr := f.Files.Export(ctx, f.bob, api.AnyConversation{ConversationRef: api.ConversationRef{ContextID: "c"}})
	for i, err := range []error{statusErr, killErr, readErr, waitErr, exportErr} {
		if !errors.Is(err, ErrNotFound) {
			t.Errorf("another caller's call %d gives %v", i, err)
		}
	}
	_, err := f.Jobs.List(ctx, f.bob, api.ListJobs{AllCallers: true})
	wantError(t, err, "only an admin")
	_, err = f.Conversations.List(ctx, f.bob, api.ListSessions{OtherCaller: api.OtherCaller{Caller: "ann"}})
	wantError(t, err, "only an admin")

	status, err := f.Jobs.Kill(ctx, f.admin, api.KillJob{JobRef: ref, Signal: "sigint"})
	testenv.Must(t, err)
	if status.Caller != "ann" || !status.KilledByUser || status.Error != "killed by user with SIGINT" {
		t.Errorf("an admin's kill gives %+v", status)
	}
	for conn, want := range map[*Connection]int{&f.ann: 1, &f.bob: 0, &f.admin: 1} {
		rows, err := f.Usage.Read(ctx, *conn, 2)
		testenv.Must(t, err)
		wantEqual(t, conn.Caller.Name+"'s rows of usage", len(rows), want)
	}
}

func TestListsFilterByStateConversationRequestAndFolder(t *testing.T) {
	f := newFixture(t)
	named := message("done", "hello")
	named.RequestID = "once"
	done := f.start(f.ann, named)
	f.Finish(done, gatewaytest.Answer("one"))
	local := f.ann
	local.Client.Folder = "/project"
	active := f.start(local, message("active", "hello"))

	for name, test := range map[string]struct {
		conn Connection
		args api.ListJobs
		want []string
	}{
		"by default":      {f.ann, api.ListJobs{}, []string{active.ID}},
		"all":             {f.ann, api.ListJobs{Status: "ALL"}, []string{active.ID, done.ID}},
		"by conversation": {f.ann, api.ListJobs{ContextID: "done"}, []string{done.ID}},
		"by request":      {f.ann, api.ListJobs{RequestID: "once"}, []string{done.ID}},
		"by both":         {f.ann, api.ListJobs{RequestID: "once", ContextID: "active"}, nil},
		"with its words":  {f.ann, api.ListJobs{RequestID: "once", Search: api.Search{Query: "hello"}}, []string{done.ID}},
		"with others":     {f.ann, api.ListJobs{RequestID: "once", Search: api.Search{Query: "goodbye"}}, nil},
		"in a folder":     {local, api.ListJobs{Status: "all"}, []string{active.ID}},
		"in all folders":  {local, api.ListJobs{Status: "all", AllFolders: true}, []string{active.ID, done.ID}},
		"another caller":  {f.bob, api.ListJobs{Status: "all"}, nil},
	} {
		list, err := f.Jobs.List(t.Context(), test.conn, test.args)
		testenv.Must(t, err)
		var got []string
		for _, status := range list.Jobs {
			got = append(got, status.JobID)
		}
		wantEqual(t, name, got, test.want)
	}
}

func TestWaitsShareOneReplyAndSayWhereAnAnswerGoesOn(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	first := f.start(f.ann, message("a", "hello"))
	second := f.start(f.ann, message("b", "hello"))
	pending := f.start(f.ann, message("c", "hello"))
	f.Finish(first, gatewaytest.Answer("한글 text"))
	f.Finish(second, gatewaytest.Answer("ok"))

	ids := []string{first.ID, second.ID, second.ID, pending.ID}
	waited, err := f.Waits.ForJobs(ctx, f.ann, api.WaitForJobs{JobIDs: ids, Until: "first", MaxChars: new(4.0)})
	testenv.Must(t, err)
	wantEqual(t, "pending", waited.Pending, []string{pending.ID})
	wantEqual(t, "finished jobs", len(waited.Done), 2)
	wantEqual(t, "the cut answer", waited.Done[0].Output, "한글")
	wantEqual(t, "its hint", waited.Done[0].Hint, fmt.Sprintf(cutHint, first.ID, 2))

	rest, err := f.Texts.Read(ctx, f.ann, api.ReadJob{JobRef: api.JobRef{JobID: first.ID}, TextRange: api.TextRange{Offset: 2}})
	testenv.Must(t, err)
	wantEqual(t, "the rest", rest, api.TextPage{Text: " text", Status: "completed"})

	_, err = f.Waits.ForJob(ctx, f.ann, api.WaitForJob{JobRef: api.JobRef{JobID: pending.ID}, TimeoutMS: new(1.0)})
	wantError(t, err, "wait_for_job timed out after 1ms")
}

func TestAStreamContinuesFromAnEventAndEndsWithTheResult(t *testing.T) {
	f := newFixture(t)
	j := f.start(f.ann, message("c", "hello"))
	outcome := gatewaytest.Answer("two")
	outcome.Events = []job.Event{{Kind: job.EventText, Text: "one"}, {Kind: job.EventText, Text: "two"}}

	var updates []api.JobUpdate
	err := f.Waits.Stream(t.Context(), f.ann, j, api.Position{Next: 1}, func(update api.JobUpdate) error {
		if len(updates) == 0 {
			f.Finish(j, outcome)
		}
		updates = append(updates, update)
		return nil
	})
	testenv.Must(t, err)
	var events []job.Event
	for _, update := range updates {
		events = append(events, update.Events...)
	}
	wantEqual(t, "the first activity", updates[0].Job.Activity, "waiting for a worker")
	wantEqual(t, "the events", events, outcome.Events[1:])
	wantEqual(t, "the result", updates[len(updates)-1].Result.Output, "two")
}

func TestOnlyAnAdminSeesAJobsWorkerAndRepository(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	args := message("c", "hello")
	args.Repo = "ssh://secret@example.com/team/app.git"
	first := f.start(f.ann, args)
	early := f.start(f.ann, message("c", "sent before the workspace was fixed"))
	scheduler := f.Broker.NewScheduler("claude", broker.Worker{ID: "id", Name: "pod-1 id"}, nil)
	claimOf := func(j *job.Job) *broker.Claim {
		claim, err := scheduler.Claim(ctx, bus.Work{JobID: j.ID, Conversation: j.Conversation}, func(*broker.Offer) bool { return false })
		testenv.Must(t, err)
		return claim
	}
	claim := claimOf(first)
	testenv.Must(t, claim.Begin(ctx, job.Workspace{Source: first.Request.Source}))
	testenv.Must(t, claim.Finish(ctx, gatewaytest.Answer("ok")))
	claimOf(early)
	waiting := f.start(f.ann, message("c", "sent after that"))

	for j, worker := range map[*job.Job]string{first: "pod-1 id", early: "pod-1 id", waiting: ""} {
		for conn, want := range map[*Connection][]string{&f.admin: {"ann", worker, "ssh://example.com/team/app"}, &f.ann: {"", ""}} {
			status, err := f.Jobs.Status(ctx, *conn, api.JobRef{JobID: j.ID})
			testenv.Must(t, err)
			got := append([]string{status.Caller, status.Worker}, status.Repos...)
			wantEqual(t, "what "+conn.Caller.Name+" sees of "+j.Request.Preview, got, want)
		}
	}
}
