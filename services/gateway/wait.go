package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	longestJobWait = time.Hour
	maxWaitedJobs  = 100
)

func (g *Gateway) waitTools() []*tool {
	return []*tool{{
		name: "wait_for_job", run: g.waitForJob, forOneAgent: true, required: []string{"job_id"}, annotations: readOnly(),
		description: "Wait for a job and return its answer. If the wait times out, the job goes on: call this again.",
		properties:  properties{"job_id": text(""), "timeout_ms": number("Default and most: 3600000."), "max_chars": number("")},
	}, {
		name: "wait_for_jobs", run: g.waitForJobs, required: []string{"job_ids"}, annotations: readOnly(),
		description: "Wait for several jobs, and return those that are done.",
		properties: properties{
			"job_ids": {Type: "array", Items: new(text(""))}, "until": choice("Default all.", "all", "first"),
			"wait_s": number(""), "max_chars": number("For all answers together."),
		},
	}}
}

func (g *Gateway) waitForJob(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		jobArguments
		replyArguments
		TimeoutMS *float64 `json:"timeout_ms"`
	}
	j, err := g.decodeJob(ctx, c, &args, &args.jobArguments)
	if err := cmp.Or(err, args.check()); err != nil {
		return nil, err
	}
	reply := args.orElse(c.defaults)
	waitMS := float64(longestJobWait.Milliseconds())
	if args.TimeoutMS != nil {
		waitMS = min(waitMS, *args.TimeoutMS)
	}
	if reply.WaitS != nil { // the client would give up before a longer wait ends
		waitMS = min(waitMS, *reply.WaitS*1000)
	}
	if waitMS < 0 {
		return nil, errors.New("timeout_ms must be 0 or more")
	}
	waiting, cancel := g.waiting(ctx, c.connection, new(waitMS/1000))
	defer cancel()
	switch j = g.await(waiting, c, j, true); {
	case j.State.Final():
		g.deliver(ctx, c.connection, j)
		return g.plainAnswer(ctx, c.connection, j, reply.MaxChars)
	case g.stopping.Err() != nil:
		return nil, fmt.Errorf("the server is stopping, and job %s goes on: call wait_for_job again", j.ID)
	}
	return nil, fmt.Errorf("wait_for_job timed out after %.0fms", waitMS)
}

func (g *Gateway) waitForJobs(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		replyArguments
		JobIDs []string `json:"job_ids"`
		Until  string   `json:"until"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	until, err := wordOf("until", args.Until, "all", "first")
	if len(args.JobIDs) == 0 || len(args.JobIDs) > maxWaitedJobs {
		err = fmt.Errorf("job_ids must hold 1 to %d ids", maxWaitedJobs)
	}
	if err := errors.Join(err, args.check()); err != nil {
		return nil, err
	}
	var jobs []*job.Job
	for _, id := range args.JobIDs {
		j, err := g.findJob(ctx, c.connection, id)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(jobs, func(other *job.Job) bool { return other.ID == j.ID }) {
			jobs = append(jobs, j)
		}
	}
	reply := args.orElse(c.defaults)
	waiting, cancel := g.waiting(ctx, c.connection, cmp.Or(reply.WaitS, new(longestJobWait.Seconds())))
	defer cancel()
	var waiters sync.WaitGroup
	for i := range jobs {
		waiters.Go(func() {
			jobs[i] = g.await(waiting, c, jobs[i], false)
			if until == "first" {
				cancel()
			}
		})
	}
	waiters.Wait()
	return g.describeJobs(ctx, c.connection, jobs, reply.MaxChars)
}

// describeJobs shares one reply's room among the answers.
func (g *Gateway) describeJobs(ctx context.Context, conn *connection, jobs []*job.Job, maxChars *float64) (*mcp.CallToolResult, error) {
	done := []turnResult{}
	pending := []string{}
	jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool {
		if !j.State.Final() {
			pending = append(pending, j.ID)
		}
		return !j.State.Final()
	})
	room := min(float64(conn.settings.MaxReplyBytes), *cmp.Or(maxChars, new(math.Inf(1))))
	for _, j := range jobs {
		g.deliver(ctx, conn, j)
		result := g.describeTurn(ctx, conn, j, new(max(room/float64(len(jobs)), 1)))
		result.Agent = j.Conversation.Agent
		done = append(done, result)
	}
	return jsonText(map[string]any{"done": done, "pending": pending})
}
