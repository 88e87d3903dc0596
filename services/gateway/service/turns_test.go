package service

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

// Validation comes before any use of the broker, so these calls need none.
func TestInvalidArgumentsAreRefusedByName(t *testing.T) {
	conn := connectionOf(t, "ann", "claude")
	for want, input := range map[string]string{
		"text is empty":             `{"text": " \n"}`,
		"the limit is 256":          `{"context_id": "` + strings.Repeat("x", 257) + `"}`,
		`no agent "gpt"`:            `{"agent": "gpt"}`,
		"model must start":          `{"model": "--help"}`,
		"reasoning_effort must":     `{"reasoning_effort": "lots"}`,
		"at most 3600":              `{"timeout_s": 3601}`,
		"timeout_s must be above 0": `{"timeout_s": 0}`,
		"wait_s must be 0 or more":  `{"wait_s": -1}`,
		"max_chars must":            `{"max_chars": 0}`,
		"working_directory must":    `{"working_directory": "a\u0000b"}`,
		"output_schema: ":           `{"output_schema": "{"}`,
		"ref needs repo":            `{"ref": "main"}`,
		"not both":                  `{"repo": "https://example.com/a", "working_directory": "b"}`,
		"need fork_from":            `{"fork_agent": "codex"}`,
		"has its workspace already": `{"fork_from": "a", "working_directory": "b"}`,
	} {
		args := message("", "hello")
		testenv.Must(t, json.Unmarshal([]byte(input), &args))
		_, err := (&Turns{}).Send(t.Context(), conn, args)
		wantError(t, err, want)
	}
}

func TestDefaultsFollowTheKindTheRepositoryAndTheCeiling(t *testing.T) {
	conn := connectionOf(t, "ann", "claude")
	reader := connectionOf(t, "bob", "claude")
	reader.Caller.Ceiling = job.Read
	short := conn.Settings.Timeout.Duration
	long := conn.Settings.JobTimeout.Duration
	for name, test := range map[string]struct {
		conn       Connection
		kind       job.Kind
		repo       string
		permission job.Permission
		timeout    time.Duration
	}{
		"a turn":            {conn, job.KindTurn, "", job.Edit, short},
		"a turn in a clone": {conn, job.KindTurn, "https://example.com/a", job.Edit, long},
		"a reader's turn":   {reader, job.KindTurn, "", job.Read, short},
		"a task":            {conn, job.KindTask, "", job.Read, long},
	} {
		request, err := newRequest(test.conn, test.kind, api.TurnOptions{RunOptions: api.RunOptions{Repo: test.repo}})
		testenv.Must(t, err)
		wantEqual(t, name, request.Permission, test.permission)
		wantEqual(t, name, request.Timeout, test.timeout)
	}
}

func TestARefusalIsAnErrorAndIsReported(t *testing.T) {
	f := newFixture(t)
	otherAgent := message("c", "hello")
	otherAgent.Agent = "gemini"
	unconfined := message("c", "hello")
	unconfined.Permission = job.Full
	nested := f.ann
	nested.Client.Depth = int(nested.Settings.MaxDepth)

	_, err := f.Turns.Start(t.Context(), f.ann, otherAgent)
	wantRefusal(t, err, job.ForbiddenAgent)
	_, err = f.Turns.Start(t.Context(), f.ann, unconfined)
	wantRefusal(t, err, job.ForbiddenPermission)
	_, err = f.Turns.Start(t.Context(), nested, message("c", "hello"))
	wantRefusal(t, err, job.QuotaExceeded)

	wantEqual(t, "accepted jobs", len(f.Accepted), 0)
	wantEqual(t, "reported refusals", len(f.refused), 3)
	for _, j := range f.refused {
		if j.ID != "" || j.State != job.Failed || j.Result.Error == nil || j.CallerName != "ann" {
			t.Errorf("a refusal was reported as %+v", j)
		}
	}
	_, err = f.Turns.Push(t.Context(), f.ann, api.PushBranch{Branch: "b"})
	wantError(t, err, "you may not push")
}

func TestAJobsKindDecidesItsReply(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.ann.Caller.Push = true
	blocking := api.Ask{Agent: "claude", Prompt: "hello", Background: new(false)}

	f.FinishNext(gatewaytest.Answer("one"))
	turn := f.send(f.ann, message("c", "hello"))
	wantEqual(t, "a turn", []string{turn.State, turn.ContextID, turn.Output}, []string{"completed", "c", "one"})

	f.FinishNext(gatewaytest.Answer(" "))
	reply, err := f.Turns.Ask(ctx, f.ann, blocking)
	testenv.Must(t, err)
	wantEqual(t, "a task", reply, Reply{Answer: &Answer{Text: "(empty response)"}})

	f.FinishNext(gatewaytest.Answer(`{"summary": "fine", "findings": []}`))
	reply, err = f.Turns.Review(ctx, f.ann, api.Review{Agent: "claude"})
	testenv.Must(t, err)
	wantEqual(t, "a review", reply.Review.Summary, "fine")

	failure := broker.Outcome{State: job.Failed, Result: job.Result{Error: job.Errorf(job.ModelError, "no")}}
	f.FinishNext(failure)
	reply, err = f.Turns.Review(ctx, f.ann, api.Review{Agent: "claude"})
	testenv.Must(t, err)
	wantEqual(t, "a failed review", reply.Answer.Failure.Error, "model_error: no")

	push := api.PushBranch{ConversationRef: api.ConversationRef{ContextID: "c"}, Branch: "b"}
	f.FinishNext(gatewaytest.Answer(`{"branch":"b"}`))
	reply, err = f.Turns.Push(ctx, f.ann, push)
	testenv.Must(t, err)
	wantEqual(t, "a push", string(reply.Push), `{"branch":"b"}`)

	f.FinishNext(failure)
	_, err = f.Turns.Push(ctx, f.ann, push)
	wantError(t, err, "model_error: no")

	reply, err = f.Turns.Ask(ctx, f.ann, api.Ask{Agent: "claude", Prompt: "later"})
	testenv.Must(t, err)
	wantEqual(t, "a task in the background", reply.Handle, &api.Handle{Agent: "claude", JobID: (<-f.Accepted).ID, Status: "spawned"})
}

func TestARetryJoinsUntilItsOwnProgramHasHadTheOutcome(t *testing.T) {
	f := newFixture(t)
	f.ann.Defaults.WaitS = new(0.0)
	first := f.start(f.ann, message("c", "hello"))
	f.Finish(first, gatewaytest.Answer("one"))
	console := f.ann
	console.Requester = ConsoleRequester
	_, err := f.Texts.Read(t.Context(), console, api.ReadJob{JobRef: api.JobRef{JobID: first.ID}})
	testenv.Must(t, err)

	if retry := f.send(f.ann, message("c", "hello")); !retry.Joined || retry.Output != "one" {
		t.Errorf("after only the console has read the answer, the same call gives %+v", retry)
	}
	if again := f.send(f.ann, message("c", "hello")); again.Joined || again.JobID == first.ID {
		t.Errorf("after its delivery, the same call gives %+v", again)
	}

	named := message("d", "hello")
	named.RequestID = "once"
	f.send(f.ann, named)
	named.Text = "something else"
	if _, err := f.Turns.Send(t.Context(), f.ann, named); !errors.Is(err, broker.ErrRequestIDReused) || len(f.refused) > 0 {
		t.Errorf("a request ID with other arguments gives %v and %d refusals", err, len(f.refused))
	}
}

func TestACallThatStopsWaitingLeavesItsJobAlone(t *testing.T) {
	f := newFixture(t)
	gone, leave := context.WithCancel(t.Context())
	leave()
	reply, err := f.Turns.Send(gone, f.ann, message("a", "the client has gone"))
	testenv.Must(t, err)
	wantEqual(t, "the state when the client has gone", reply.Turn.State, "running")

	polling := f.ann
	polling.DeferAfter = time.Nanosecond
	reply, err = f.Turns.Send(t.Context(), polling, message("b", "the client polls"))
	testenv.Must(t, err)
	wantEqual(t, "the deferred job's conversation", reply.Deferred.Conversation.ID, "b")

	f.Stop()
	turn := f.send(f.ann, message("c", "the gateway is stopping"))
	wantEqual(t, "the hint when the gateway is stopping", turn.Hint, runningHint)
	_, err = f.Waits.ForJob(t.Context(), f.ann, api.WaitForJob{JobRef: api.JobRef{JobID: turn.JobID}})
	wantError(t, err, "the server is stopping")

	active, err := f.Jobs.List(t.Context(), f.ann, api.ListJobs{})
	testenv.Must(t, err)
	wantEqual(t, "active jobs", len(active.Jobs), 3)
}

// The values are those that release 5a2fc7a has stored for the same calls of its owner.
// If one changes, a retry across an upgrade is refused.
func TestFingerprintsAreThoseOfTheFirstRelease(t *testing.T) {
	f := newFixture(t)
	owner := connectionOf(t, "owner", "claude")
	owner.Caller.Repos.All = true
	owner.Caller.Push = true
	owner.Defaults.WaitS = new(0.0)
	wantFingerprint := func(tool, want string, err error) {
		t.Helper()
		testenv.Must(t, err)
		wantEqual(t, tool, (<-f.Accepted).Fingerprint, want)
	}

	_, err := f.Turns.Send(t.Context(), owner, message("c", "héllo <b>"))
	wantFingerprint("send_message", "13de5d9d289b507e5ed7247f5d1f5cb9", err)
	var withOptions api.SendMessage
	testenv.Must(t, json.Unmarshal([]byte(`{"agent": "Claude", "text": "hi", "create_new": true, "model": " m ", "request_id": "r",
		"reasoning_effort": "LOW", "repo": "file:///none/a.git", "ref": "main", "output_schema": {"type": "object"}}`), &withOptions))
	_, err = f.Turns.Send(t.Context(), owner, withOptions)
	wantFingerprint("send_message with options", "fb41adca7b8d60d53a8990d422b32380", err)
	_, err = f.Turns.Ask(t.Context(), owner, api.Ask{Agent: "claude", Prompt: "hi"})
	wantFingerprint("ask_claude", "b29629d013da102f59a38bc3db6053e1", err)
	_, err = f.Turns.Review(t.Context(), owner, api.Review{Agent: "claude", Base: "HEAD~1"})
	wantFingerprint("review", "216b51d77d590fdb9f3bdd66e7a8471e", err)
	_, err = f.Turns.Push(t.Context(), owner, api.PushBranch{ConversationRef: api.ConversationRef{ContextID: "c"}, Branch: "agentshim/b"})
	wantFingerprint("push_branch", "cf3fcb7a2440bb0a1f934b2fbbd614c7", err)
}
