package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func (g *Gateway) jobTools() []*tool {
	return []*tool{{
		name: "check_job_status", run: g.checkJobStatus, forOneAgent: true, required: []string{"job_id"}, annotations: readOnly(),
		description: "Say how a job is doing, without waiting.",
		properties:  properties{"job_id": text("")},
	}, {
		name: "kill_job", run: g.killJob, forOneAgent: true, required: []string{"job_id"},
		annotations: mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		description: "Stop a job. What it had said stays readable.",
		properties:  properties{"job_id": text(""), "signal": choice("", "SIGTERM", "SIGINT")},
	}, {
		name: "list_jobs", run: g.listJobs, forOneAgent: true, annotations: readOnly(),
		description: "List your jobs, newest first, such as to find one whose id was lost.",
		properties: properties{
			"status_filter": choice("Default active.", "active", "completed", "failed", "all"), "limit": number("Default 50."),
			"context_id": text(""), "request_id": text(""), "all_folders": boolean("Also those begun from other folders."),
			"agent": unlisted(text("")), "cursor": unlisted(text("")), "caller": unlisted(text("")), "all_callers": unlisted(boolean("")),
		},
	}, {
		name: "read_job", run: g.readJob, forOneAgent: true, required: []string{"job_id"}, annotations: readOnly(),
		description: "Read a job's answer, diff or events in pages.",
		properties: properties{
			"job_id": text(""), "part": choice("Default output.", "output", "diff", "events"),
			"since":  choice("For a diff. Default turn; start is the whole conversation's.", "turn", "start"),
			"offset": number("The last page's nextOffset."), "max_chars": number(""),
		},
	}}
}

var jobIDShape = regexp.MustCompile(`^[0-9a-f]{8}$`)

// findJob says the same of a job that is another caller's as of one that does not exist.
func (g *Gateway) findJob(ctx context.Context, conn *connection, given string) (*job.Job, error) {
	if id := strings.ToLower(strings.TrimSpace(given)); jobIDShape.MatchString(id) {
		j, err := g.broker.Job(ctx, id)
		if err == nil && conn.caller.MaySee(j) {
			return j, nil
		}
		if err != nil && !errors.Is(err, broker.ErrNotFound) {
			return nil, job.AsError(err, job.StoreError)
		}
	}
	return nil, fmt.Errorf("job %w: %s", broker.ErrNotFound, job.CutChars(given, 64))
}

// jobArguments name one job.
type jobArguments struct {
	JobID string `json:"job_id"`
}

// decodeJob is decode for arguments that hold named, and returns the job.
func (g *Gateway) decodeJob(ctx context.Context, c *call, args any, named *jobArguments) (*job.Job, error) {
	if err := c.decode(args); err != nil {
		return nil, err
	}
	return g.findJob(ctx, c.connection, named.JobID)
}

func (g *Gateway) checkJobStatus(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args jobArguments
	j, err := g.decodeJob(ctx, c, &args, &args)
	if err != nil {
		return nil, err
	}
	return jsonText(g.statuses(ctx, c.connection, j)[0])
}

func (g *Gateway) killJob(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		jobArguments
		Signal string `json:"signal"`
	}
	j, err := g.decodeJob(ctx, c, &args, &args.jobArguments)
	signal, signalErr := wordOf("signal", args.Signal, "SIGTERM", "SIGINT")
	if err := cmp.Or(err, signalErr); err != nil {
		return nil, err
	}
	if j, err = g.kill(ctx, c, j, signal); err != nil {
		return nil, err
	}
	return jsonText(c.statusOf(j, job.Progress{Activity: "stopping"}))
}

// kill returns once the job's processes are gone, or the call may wait no longer.
func (g *Gateway) kill(ctx context.Context, c *call, j *job.Job, signal string) (*job.Job, error) {
	waiting, cancel := g.waiting(ctx, c.connection, new(45.0))
	defer cancel()
	writing, cancel := beyond(waiting)
	defer cancel()
	j, err := g.broker.Kill(writing, j.ID, job.Errorf(job.Killed, killedByUser+"%s", signal))
	if err != nil {
		return nil, job.Errorf(job.StoreError, "the job could not be stopped, so try again: %v", err)
	}
	return g.await(waiting, c, j, false), nil
}
