package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

type listArguments struct {
	pageArguments
	Filter     string `json:"status_filter"`
	ContextID  string `json:"context_id"`
	RequestID  string `json:"request_id"`
	AllFolders bool   `json:"all_folders"`
	Agent      string `json:"agent"`
	Caller     string `json:"caller"`
	AllCallers bool   `json:"all_callers"`
}

func (g *Gateway) listJobs(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args listArguments
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	jobs, next, err := g.findJobs(ctx, c.connection, args)
	if err != nil {
		return nil, err
	}
	result, err := jsonText(g.statuses(ctx, c.connection, jobs...))
	if next != "" {
		result.Meta = mcp.Meta{"nextCursor": next}
	}
	return result, err
}

func (g *Gateway) findJobs(ctx context.Context, conn *connection, args listArguments) (jobs []*job.Job, next string, err error) {
	if args.ContextID != "" || args.RequestID != "" {
		args.Filter = cmp.Or(args.Filter, "all") // whoever looks for a lost job wants it in any state
	}
	filter, filterErr := wordOf("status_filter", args.Filter, "active", "completed", "failed", "all")
	agents, agentErr := conn.agentsFor(args.Agent)
	caller, callerErr := conn.callerFor(args.Caller, args.AllCallers)
	page, err := args.page()
	if err := errors.Join(filterErr, agentErr, callerErr, err); err != nil {
		return nil, "", err
	}
	classes := []broker.Class{broker.Class(filter)}
	if filter == "all" {
		classes = []broker.Class{broker.Active, broker.Completed, broker.Failed}
	}
	unwanted := func(j *job.Job) bool {
		return !slices.Contains(classes, broker.ClassOf(j)) || !slices.Contains(agents, j.Conversation.Agent) || args.ContextID != "" && j.Conversation.ID != args.ContextID
	}
	switch {
	case args.RequestID != "":
		var j *job.Job
		if j, err = g.broker.JobByRequestID(ctx, caller, conn.client.Folder, args.RequestID); err == nil {
			jobs = []*job.Job{j}
		}
	case args.ContextID != "":
		jobs, next, err = g.broker.Turns(ctx, caller, agents, args.ContextID, classes, page)
	case args.AllCallers:
		jobs, next, err = g.broker.Jobs(ctx, broker.Everyone, agents, classes, page)
	case conn.client.Folder != "" && !args.AllFolders:
		jobs, next, err = g.broker.Jobs(ctx, broker.InFolder(caller, conn.client.Folder), agents, classes, page)
	default:
		jobs, next, err = g.broker.Jobs(ctx, broker.OfCaller(caller), agents, classes, page)
	}
	if err != nil && !errors.Is(err, broker.ErrNotFound) {
		return nil, "", job.AsError(err, job.StoreError)
	}
	return slices.DeleteFunc(jobs, unwanted), next, nil
}
