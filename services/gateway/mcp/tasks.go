package mcp

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

// This file implements MCP's tasks extension (SEP-2663), which the SDK lacks. A task is a job, so any gateway can answer for it.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	// A turn that ends within taskAfter is answered directly.
	taskAfter        = 2 * time.Second
	taskPollInterval = time.Second

	resultTypeTask     = "task"
	resultTypeComplete = "complete"

	taskWorking       = "working"
	taskInputRequired = "input_required"
	taskCancelled     = "cancelled"
	taskCompleted     = "completed"
)

type task struct {
	sdk.ResultBase
	ResultType     string              `json:"resultType"`
	TaskID         string              `json:"taskId"`
	Status         string              `json:"status"`
	StatusMessage  string              `json:"statusMessage,omitempty"`
	CreatedAt      string              `json:"createdAt"`
	LastUpdatedAt  string              `json:"lastUpdatedAt"`
	TTLMS          int64               `json:"ttlMs"`
	PollIntervalMS int64               `json:"pollIntervalMs"`
	Result         *sdk.CallToolResult `json:"result,omitempty"`
	InputRequests  sdk.InputRequestMap `json:"inputRequests,omitempty"`
}

type taskParams struct {
	sdk.ParamsBase
	TaskID string `json:"taskId"`
	// InputResponses come with tasks/update.
	InputResponses map[string]*sdk.ElicitResult `json:"inputResponses"`
}

type acknowledgement struct {
	sdk.ResultBase
	ResultType string `json:"resultType"`
}

func takesTasks(capabilities *sdk.ClientCapabilities) bool {
	return capabilities != nil && capabilities.Extensions[tasksExtension] != nil
}

func newTask(settings *config.Settings, j *job.Job, resultType string) *task {
	return &task{
		ResultType:     resultType,
		TaskID:         j.ID,
		Status:         taskStatus(j),
		CreatedAt:      job.Timestamp(j.AcceptedAt),
		LastUpdatedAt:  job.Timestamp(j.ChangedAt()),
		TTLMS:          settings.KeepJobs.Milliseconds(),
		PollIntervalMS: taskPollInterval.Milliseconds(),
	}
}

// taskStatus calls a failed turn completed, since the extension keeps "failed" for errors of the protocol.
func taskStatus(j *job.Job) string {
	switch {
	case j.State == job.Failed && j.Stop != nil:
		return taskCancelled
	case j.State.Final():
		return taskCompleted
	case j.Awaits() != nil:
		return taskInputRequired
	default:
		return taskWorking
	}
}

// wrapTask carries a task out of a tool's handler, which can return only a tool's result. unwrapTasks takes it out again.
func wrapTask(t *task) *sdk.CallToolResult { return &sdk.CallToolResult{StructuredContent: t} }

func unwrapTasks(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if reply, ok := result.(*sdk.CallToolResult); ok && reply != nil {
			if wrapped, ok := reply.StructuredContent.(*task); ok {
				return wrapped, err
			}
		}
		return result, err
	}
}

// taskMethods serves tasks/get, tasks/cancel and tasks/update.
type taskMethods struct {
	service *service.Service
}

func (m taskMethods) addTo(server *sdk.Server) {
	err := errors.Join(
		sdk.AddReceivingCustomMethod(server, "tasks/get", m.get),
		sdk.AddReceivingCustomMethod(server, "tasks/cancel", m.cancel),
		sdk.AddReceivingCustomMethod(server, "tasks/update", m.update),
	)
	if err != nil {
		panic(err) // a newer SDK has taken these names for its own methods
	}
}

func (m taskMethods) get(ctx context.Context, _ *sdk.ServerSession, params *taskParams) (*task, error) {
	j, err := m.find(ctx, params)
	if err != nil {
		return nil, err
	}
	conn := httpio.Connection(ctx)
	t := newTask(conn.Settings, j, resultTypeComplete)
	t.StatusMessage = m.service.Jobs.Describe(ctx, conn, j).Activity
	if input := service.InputOf(j); input != nil {
		t.InputRequests = formFor(j.Conversation.Agent, input)
	}
	if t.Status == taskCompleted {
		t.Result = toSDK(ctx, tools.Render(m.service.Results.Deliver(ctx, conn, j, conn.Defaults)).ToolResult)
	}
	return t, nil
}

func (m taskMethods) cancel(ctx context.Context, _ *sdk.ServerSession, params *taskParams) (*acknowledgement, error) {
	j, err := m.find(ctx, params)
	if err != nil {
		return nil, err
	}
	if _, err := m.service.Jobs.Cancel(ctx, httpio.Connection(ctx), j); err != nil {
		return nil, err
	}
	return &acknowledgement{ResultType: resultTypeComplete}, nil
}

// update ignores a response to anything but the open input, as the extension asks.
func (m taskMethods) update(ctx context.Context, _ *sdk.ServerSession, params *taskParams) (*acknowledgement, error) {
	j, err := m.find(ctx, params)
	if err != nil {
		return nil, err
	}
	if input := j.Awaits(); input != nil && params.InputResponses[input.ID] != nil {
		if _, err := postForm(ctx, m.service, j, input.ID, params.InputResponses[input.ID]); err != nil {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
		}
	}
	return &acknowledgement{ResultType: resultTypeComplete}, nil
}

func (m taskMethods) find(ctx context.Context, params *taskParams) (*job.Job, error) {
	if params == nil {
		params = &taskParams{}
	}
	j, err := m.service.Jobs.Find(ctx, httpio.Connection(ctx), params.TaskID)
	if errors.Is(err, service.ErrNotFound) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	return j, err
}
