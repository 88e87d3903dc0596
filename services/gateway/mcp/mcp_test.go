package mcp

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns a session of the SDK's client, as a caller who may use only claude.
func connect(t *testing.T, s *service.Service) *sdk.ClientSession {
	settings := gatewaytest.Settings(t, nil)
	caller := &service.Caller{ID: "token:ann", Agents: []string{"claude"}, Ceiling: job.Edit, Slots: 1}
	front := NewHandler(Options{Service: s, Catalog: tools.NewCatalog(s, "test"), Settings: settings, Version: "test"})
	front = httpio.Meter(budget.New(512<<20), settings, httpio.Splicing(front))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		front.ServeHTTP(w, r.WithContext(httpio.WithConnection(r.Context(), service.Connection{Caller: caller, Settings: settings})))
	}))
	t.Cleanup(server.Close)
	transport := &sdk.StreamableClientTransport{Endpoint: server.URL, HTTPClient: server.Client()}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, session.Close()) })
	return session
}

func TestSendMessageReportsAnswersAndRefusalsAsTurns(t *testing.T) {
	deployment := gatewaytest.New(t)
	ignore := func(context.Context, *job.Job) {}
	session := connect(t, service.New(service.Options{Broker: deployment.Broker, Backend: deployment.Backend, OnRefusal: ignore}))
	send := func(agent string) api.Turn {
		args := map[string]any{"agent": agent, "text": "hello", "context_id": "c", "colour": "red"}
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "send_message", Arguments: args})
		testenv.Must(t, err)
		if result.IsError || result.StructuredContent == nil {
			t.Fatalf("the result for %s is %+v", agent, result)
		}
		var turn api.Turn
		testenv.Must(t, json.Unmarshal([]byte(result.Content[0].(*sdk.TextContent).Text), &turn))
		return turn
	}

	deployment.FinishNext(gatewaytest.Answer("one"))
	if turn := send("claude"); turn.Output != "one" || turn.Hint != "Ignored unknown arguments: colour." {
		t.Errorf("the turn is %+v", turn)
	}
	if turn := send("codex"); turn.State != "failed" || *turn.RawError != "forbidden_agent" || turn.JobID != "" || turn.ContextID != "c" {
		t.Errorf("the refused turn is %+v", turn)
	}
	if instructions := session.InitializeResult().Instructions; !strings.Contains(instructions, "ask_claude") {
		t.Errorf("the instructions are %q", instructions)
	}
}

func TestAPanicInACallEndsOnlyThatCall(t *testing.T) {
	session := connect(t, &service.Service{}) // any tool panics on an empty service
	_, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "list_sessions"})
	if err == nil || !strings.Contains(err.Error(), "hit a bug") {
		t.Errorf("the call gave %v", err)
	}
	_, err = session.ListTools(t.Context(), nil)
	testenv.Must(t, err)
}

func TestAHandlerEndsWithItsHTTPRequestThoughTheSDKDetachesIt(t *testing.T) {
	request, leave := context.WithCancel(t.Context())
	handler := endWithRequest(func(ctx context.Context, _ string, _ sdk.Request) (sdk.Result, error) {
		leave()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	if _, err := handler(context.WithoutCancel(rememberRequest(request)), "tools/call", nil); err == nil {
		t.Error("the handler's context did not end")
	}
}

func TestOnlyAStoppedJobIsACancelledTask(t *testing.T) {
	for j, want := range map[*job.Job]string{
		{State: job.Running, Stop: &job.Error{}}:   taskWorking,
		{State: job.Failed, Stop: &job.Error{}}:    taskCancelled,
		{State: job.Completed, Stop: &job.Error{}}: taskCompleted,
		{State: job.Failed}:                        taskCompleted,
	} {
		if got := taskStatus(j); got != want {
			t.Errorf("a job that is %s with the stop %v is %s, want %s", j.State, j.Stop, got, want)
		}
	}
}
