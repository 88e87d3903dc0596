package service

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*Service
	*gatewaytest.Deployment
	t *testing.T
	// refused holds what OnRefusal was given.
	refused []*job.Job
	// ann may use claude and codex up to edit, bob only claude, and admin everything.
	ann, bob, admin Connection
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{
		Deployment: gatewaytest.New(t),
		t:          t,
		ann:        connectionOf(t, "ann", "claude", "codex"),
		bob:        connectionOf(t, "bob", "claude"),
		admin:      connectionOf(t, "admin", "claude", "codex", "gemini"),
	}
	f.admin.Caller.Admin = true
	onRefusal := func(_ context.Context, j *job.Job) { f.refused = append(f.refused, j) }
	f.Service = New(Options{Broker: f.Broker, Backend: f.Backend, OnRefusal: onRefusal})
	return f
}

func connectionOf(t *testing.T, name string, agents ...string) Connection {
	caller := &Caller{Name: name, ID: CallerID(name), Agents: agents, Ceiling: job.Edit, Slots: 10}
	return Connection{Caller: caller, Settings: gatewaytest.Settings(t, nil), Requester: "test"}
}

// message is one for claude.
func message(contextID, text string) api.SendMessage {
	return api.SendMessage{Agent: "claude", ContextID: contextID, Text: text}
}

// start begins a new turn, which stays unfinished.
func (f *fixture) start(conn Connection, args api.SendMessage) *job.Job {
	f.t.Helper()
	_, err := f.Turns.Start(f.t.Context(), conn, args)
	testenv.Must(f.t, err)
	return <-f.Accepted
}

// send returns the result of a turn.
func (f *fixture) send(conn Connection, args api.SendMessage) api.Turn {
	f.t.Helper()
	reply, err := f.Turns.Send(f.t.Context(), conn, args)
	testenv.Must(f.t, err)
	return *reply.Turn
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, want one with %q", err, part)
	}
}

func wantRefusal(t *testing.T, err error, code job.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Cause.Code != code {
		t.Errorf("the error is %v, want a refusal with %s", err, code)
	}
}
