package a2a

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newMessage(metadata map[string]any) *sdk.SendMessageRequest {
	parts := sdk.ContentParts{sdk.NewTextPart("hello"), sdk.NewDataPart(map[string]any{"a": 1})}
	message := &sdk.Message{ID: "m-1", Role: sdk.MessageRoleUser, ContextID: "c", Parts: parts, Metadata: metadata}
	return &sdk.SendMessageRequest{Message: message}
}

func TestMetadataGivesOptionsButCannotReplaceTheMessage(t *testing.T) {
	request := newMessage(map[string]any{"model": "m", "agent": "codex", "text": "other", "context_id": "other", "request_id": 7})
	request.Metadata = map[string]any{"model": "overridden", "permission": "read"}
	args, err := argumentsOf(request, connectionToClaude(t))
	testenv.Must(t, err)
	got := []string{args.Agent, args.Text, args.ContextID, args.Model, string(args.Permission)}
	if want := []string{"claude", "hello\n\n{\"a\":1}", "c", "m", "read"}; !slices.Equal(got, want) {
		t.Errorf("the arguments are %q, want %q", got, want)
	}
	if _, err := argumentsOf(newMessage(map[string]any{"model": 7}), connectionToClaude(t)); !errors.Is(err, sdk.ErrInvalidParams) {
		t.Errorf("a mistyped option gives %v", err)
	}
}

// The value is the one that release 5a2fc7a has stored for the same message.
func TestTheRequestIDIsThatOfTheFirstRelease(t *testing.T) {
	args, err := argumentsOf(newMessage(map[string]any{"model": "m"}), connectionToClaude(t))
	testenv.Must(t, err)
	if want := "a2a/6ee032d5713ccb9a/m-1"; args.RequestID != want {
		t.Errorf("the request ID is %s, want %s", args.RequestID, want)
	}
}

func TestATaskFromItsStreamToItsEnd(t *testing.T) {
	deployment := gatewaytest.New(t)
	ignore := func(context.Context, *job.Job) {}
	handler := newRequestHandler(service.New(service.Options{Broker: deployment.Broker, Backend: deployment.Backend, OnRefusal: ignore}))
	caller := &service.Caller{ID: "token:ann", Agents: []string{"claude"}, Ceiling: job.Edit, Slots: 1}
	ctx := httpio.WithConnection(t.Context(), service.Connection{Caller: caller, Settings: gatewaytest.Settings(t, nil)})

	var events []string
	for event, err := range handler.SendStreamingMessage(ctx, newMessage(nil)) {
		testenv.Must(t, err)
		switch event := event.(type) {
		case *sdk.Task:
			events = append(events, "task for "+event.History[0].ID)
			deployment.Finish(<-deployment.Accepted, gatewaytest.Answer("one"))
		case *sdk.TaskArtifactUpdateEvent:
			events = append(events, event.Artifact.Name+" "+event.Artifact.Parts[0].Text())
		case *sdk.TaskStatusUpdateEvent:
			events = append(events, string(event.Status.State))
		}
	}
	if want := []string{"task for m-1", "answer one", string(sdk.TaskStateCompleted)}; !slices.Equal(events, want) {
		t.Errorf("the events are %q, want %q", events, want)
	}

	again, err := handler.SendMessage(ctx, newMessage(nil))
	testenv.Must(t, err)
	if _, err := handler.CancelTask(ctx, &sdk.CancelTaskRequest{ID: again.TaskInfo().TaskID}); !errors.Is(err, sdk.ErrTaskNotCancelable) {
		t.Errorf("cancelling the task of the same message again gives %v", err)
	}
	if _, err := handler.SendMessage(ctx, newMessage(map[string]any{"permission": "full"})); !errors.Is(err, sdk.ErrServerError) {
		t.Errorf("a refused turn gives %v", err)
	}
	if _, err := handler.GetTask(ctx, &sdk.GetTaskRequest{ID: "unknown"}); !errors.Is(err, sdk.ErrTaskNotFound) {
		t.Errorf("an unknown task gives %v", err)
	}
}

func TestPagesOfTasksHoldEachMatchOnceAndTheLatestFirst(t *testing.T) {
	var jobs []*job.Job
	for i, state := range []job.State{job.Completed, job.Failed, job.Completed, job.Completed} {
		jobs = append(jobs, &job.Job{ID: fmt.Sprintf("%08x", i), State: state, EndedAt: time.Unix(int64(1000+i), 0)})
	}
	request := &sdk.ListTasksRequest{PageSize: 2, Status: sdk.TaskStateCompleted}
	first, err := pageOf(jobs, request)
	testenv.Must(t, err)
	request.PageToken = first.nextToken
	second, err := pageOf(jobs, request)
	testenv.Must(t, err)
	if !slices.Equal(slices.Concat(first.jobs, second.jobs), []*job.Job{jobs[3], jobs[2], jobs[0]}) {
		t.Errorf("the pages are %+v and %+v", first, second)
	}
	if second.total != 3 || second.nextToken != "" {
		t.Errorf("the last page is %+v", second)
	}
}

func connectionToClaude(t *testing.T) service.Connection {
	return service.Connection{Caller: &service.Caller{Agents: []string{"claude"}}, Settings: gatewaytest.Settings(t, nil)}
}
