package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// The MCP tasks extension (SEP-2663). A task is a job, so any gateway can answer for it.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	// A turn that ends within this time is answered directly.
	taskAfter = 2 * time.Second
	taskPoll  = time.Second
)

type task struct {
	mcp.ResultBase
	ResultType     string              `json:"resultType"`
	TaskID         string              `json:"taskId"`
	Status         string              `json:"status"`
	StatusMessage  string              `json:"statusMessage,omitempty"`
	CreatedAt      string              `json:"createdAt"`
	LastUpdatedAt  string              `json:"lastUpdatedAt"`
	TTLMS          int64               `json:"ttlMs"`
	PollIntervalMS int64               `json:"pollIntervalMs"`
	Result         *mcp.CallToolResult `json:"result,omitempty"`
}

type taskParams struct {
	mcp.ParamsBase
	TaskID string `json:"taskId"`
}

type acknowledgement struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
}

func takesTasks(capabilities *mcp.ClientCapabilities) bool {
	return capabilities != nil && capabilities.Extensions[tasksExtension] != nil
}

func (conn *connection) taskOf(j *job.Job, resultType string) *task {
	t := &task{
		ResultType: resultType, TaskID: j.ID, Status: "working", CreatedAt: job.Timestamp(j.AcceptedAt),
		LastUpdatedAt: job.Timestamp(cmp.Or(j.EndedAt, j.StartedAt, j.AcceptedAt)),
		TTLMS:         conn.settings.KeepJobs.Milliseconds(), PollIntervalMS: taskPoll.Milliseconds(),
	}
	switch {
	case j.State == job.Failed && j.Stop != nil:
		t.Status = "cancelled"
	case j.State.Final():
		t.Status = "completed" // a failed turn too: "failed" is for errors of the protocol
	}
	return t
}

// giveTasks swaps a tool's result for a task, which a tool's own signature has no room for.
func giveTasks(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		if conn := connectionFrom(ctx); err == nil && method == "tools/call" && takesTasks(request.(*mcp.CallToolRequest).ClientCapabilities()) && conn.task != nil {
			return conn.taskOf(conn.task, "task"), nil
		}
		return result, err
	}
}

func (g *Gateway) addTaskMethods(server *mcp.Server) {
	acknowledged := func(err error) (*acknowledgement, error) { return &acknowledgement{ResultType: "complete"}, err }
	err := errors.Join(
		mcp.AddReceivingCustomMethod(server, "tasks/get", g.getTask),
		mcp.AddReceivingCustomMethod(server, "tasks/cancel", func(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (*acknowledgement, error) {
			c, j, err := g.findTask(ctx, params)
			if err == nil {
				_, err = g.kill(ctx, c, j, "SIGTERM")
			}
			return acknowledged(err)
		}),
		// No task of ours asks for input, so there is never any to take.
		mcp.AddReceivingCustomMethod(server, "tasks/update", func(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (*acknowledgement, error) {
			_, _, err := g.findTask(ctx, params)
			return acknowledged(err)
		}))
	if err != nil {
		panic(err) // the SDK has taken these names for its own
	}
}

func (g *Gateway) findTask(ctx context.Context, params *taskParams) (*call, *job.Job, error) {
	c := &call{connection: connectionFrom(ctx)}
	j, err := g.findJob(ctx, c.connection, cmp.Or(params, &taskParams{}).TaskID)
	if errors.Is(err, broker.ErrNotFound) {
		err = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	return c, j, err
}

func (g *Gateway) getTask(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (*task, error) {
	c, j, err := g.findTask(ctx, params)
	if err != nil {
		return nil, err
	}
	t := c.taskOf(j, "complete")
	t.StatusMessage = g.statuses(ctx, c.connection, j)[0].Activity
	if t.Status == "completed" {
		t.Result = orError(g.present(ctx, c, j, c.defaults.MaxChars, false))
	}
	return t, nil
}
