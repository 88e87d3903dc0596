package gateway

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/job"
)

// textArguments ask for one page of a text.
type textArguments struct {
	replyArguments
	Offset float64 `json:"offset"`
}

func (a textArguments) check() error {
	if a.Offset < 0 {
		return errors.New("offset must be 0 or more")
	}
	return a.replyArguments.check()
}

type textPage struct {
	Text string `json:"text"`
	// NextOffset is null when nothing follows.
	NextOffset *int   `json:"nextOffset"`
	Status     string `json:"status,omitempty"`
}

func (a textArguments) page(conn *connection, whole string) (page textPage) {
	var next int
	if page.Text, next = conn.page(whole, int(min(a.Offset, math.MaxInt32)), a.orElse(conn.defaults).MaxChars); next > 0 {
		page.NextOffset = &next
	}
	return page
}

func (g *Gateway) readJob(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		jobArguments
		textArguments
		Part string `json:"part"`
	}
	j, err := g.decodeJob(ctx, c, &args, &args.jobArguments)
	part, partErr := wordOf("part", args.Part, "output", "events")
	if err := cmp.Or(err, partErr, args.check()); err != nil {
		return nil, err
	}
	whole, err := g.readPart(ctx, j, part)
	if err != nil {
		return nil, job.Errorf(job.StoreError, "the job's %s cannot be read now: %v", part, err)
	}
	if part == "output" {
		g.deliver(ctx, c.connection, j)
	}
	page := args.page(c.connection, whole)
	page.Status = c.statusOf(j, job.Progress{}).Status
	return jsonText(page)
}

func (g *Gateway) readPart(ctx context.Context, j *job.Job, part string) (string, error) {
	if j.State.Final() {
		return g.broker.ReadText(ctx, map[string]job.Text{"output": j.Result.Output, "events": j.Result.Events}[part])
	}
	progress, err := g.broker.Progress(ctx, j, 0)
	if part == "events" {
		return job.EncodeEvents(progress.Events), err
	}
	return job.Said(progress.Events), err
}
