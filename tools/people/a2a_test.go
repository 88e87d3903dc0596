package people_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEachCapabilityThroughA2A(t *testing.T) {
	useEachCapability(t, func(p place) front { return newA2AFront(p) })
}

type a2aFront struct {
	place
	client *a2aclient.Client
}

func newA2AFront(p place) a2aFront {
	endpoint := a2a.NewAgentInterface(p.gateway.URL+"/agents/"+p.agent, a2a.TransportProtocolJSONRPC)
	transport := a2aclient.WithJSONRPCTransport(rig.HTTPClient(http.Header{"Authorization": {"Bearer " + rig.Token}}))
	client, err := a2aclient.NewFromEndpoints(p.t.Context(), []*a2a.AgentInterface{endpoint}, transport)
	testenv.Must(p.t, err)
	return a2aFront{p, client}
}

// message continues a task, unless taskID is empty.
func message(taskID, text string, metadata rig.Args, more ...*a2a.Part) *a2a.SendMessageRequest {
	m := a2a.NewMessage(a2a.MessageRoleUser, append([]*a2a.Part{a2a.NewTextPart(text)}, more...)...)
	m.ContextID = conversation
	m.TaskID = a2a.TaskID(taskID)
	m.Metadata = metadata
	return &a2a.SendMessageRequest{Message: m}
}

func (f a2aFront) send(request *a2a.SendMessageRequest, want a2a.TaskState) *a2a.Task {
	f.t.Helper()
	result, err := f.client.SendMessage(f.t.Context(), request)
	testenv.Must(f.t, err)
	task := result.(*a2a.Task)
	rig.Equal(f.t, task.Status.State, want)
	return task
}

func (f a2aFront) begin(text string, shown ...string) {
	request := message("", text, rig.Args{"interactive": true, "permission": "read"}, a2a.NewRawPart(rig.PNG()))
	var last a2a.Event
	for event, err := range f.client.SendStreamingMessage(f.t.Context(), request) {
		testenv.Must(f.t, err)
		last = event
	}
	status := last.(*a2a.TaskStatusUpdateEvent).Status
	rig.Equal(f.t, status.State, a2a.TaskStateInputRequired)
	rig.Contains(f.t, status.Message.Parts[0].Text(), shown...)
}

func (f a2aFront) answer(jobID, text string) {
	f.send(message(jobID, text, nil, a2a.NewRawPart(rig.PNG())), a2a.TaskStateInputRequired)
}

func (f a2aFront) allow(jobID, command string) {
	task, err := f.client.GetTask(f.t.Context(), &a2a.GetTaskRequest{ID: a2a.TaskID(jobID)})
	testenv.Must(f.t, err)
	asked := task.Status.Message
	rig.Contains(f.t, asked.Parts[0].Text(), command)
	if _, err := f.client.SendMessage(f.t.Context(), message(jobID, "yes", nil)); err == nil {
		f.t.Fatal("words alone have decided on an approval")
	}
	done := f.send(message(jobID, "yes", rig.Args{"input_id": asked.ID, "allow": true}), a2a.TaskStateCompleted)
	rig.Equal(f.t, len(done.History), 5)
}

func (f a2aFront) steer(jobID, text string) {
	request := message(jobID, text, nil, a2a.NewRawPart(rig.PNG()))
	request.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
	_, err := f.client.SendMessage(f.t.Context(), request)
	testenv.Must(f.t, err)
}

// rewind forks, since A2A has no operation on a context.
func (f a2aFront) rewind() string {
	request := message("", "Let us try again.", rig.Args{"fork_from": conversation, "fork_turn": 1})
	request.Message.ContextID = ""
	return f.send(request, a2a.TaskStateCompleted).ContextID
}

func TestAnA2AAnswerThatIsSentAgainDoesNotAnswerTheNextQuestion(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	f := newA2AFront(place{t, r, r.Serve(), "claude"})
	id := string(f.send(message("", rig.Question("First?"), rig.Args{"interactive": true}), a2a.TaskStateInputRequired).ID)

	answer := message(id, rig.Question("Second?"), nil)
	f.send(answer, a2a.TaskStateInputRequired)
	rig.Contains(t, f.send(answer, a2a.TaskStateInputRequired).Status.Message.Parts[0].Text(), "Second?")

	_, err := f.client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: a2a.TaskID(id)})
	testenv.Must(t, err)
	if _, err := f.client.SendMessage(t.Context(), message(id, "too late", nil)); !errors.Is(err, a2a.ErrUnsupportedOperation) {
		t.Errorf("an answer to a cancelled task gives %v", err)
	}
}
