package gateway

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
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
	BaseCommit string `json:"baseCommit,omitempty"`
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
		Part  string `json:"part"`
		Since string `json:"since"`
	}
	j, err := g.decodeJob(ctx, c, &args, &args.jobArguments)
	part, partErr := wordOf("part", args.Part, "output", "diff", "events", "prompt")
	since, sinceErr := wordOf("since", args.Since, "turn", "start")
	if err := cmp.Or(err, partErr, sinceErr, args.check()); err != nil {
		return nil, err
	}
	if part == "diff" {
		return g.readDiff(ctx, c, j, since == "start", args.textArguments)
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
	if j.State.Final() || part == "prompt" {
		if part == "prompt" {
			return j.Request.Prompt.ReadText(ctx, g.blobs)
		}
		return map[string]job.Text{"output": j.Result.Output, "events": j.Result.Events}[part].Read(ctx, g.blobs)
	}
	progress, err := g.progress(ctx, j, 0)
	if part == "events" {
		return job.EncodeEvents(progress.Events), err
	}
	return job.AgentText(progress.Events), err
}

func (g *Gateway) readDiff(ctx context.Context, c *call, j *job.Job, sinceStart bool, args textArguments) (*mcp.CallToolResult, error) {
	changes := j.Result.Changes
	status := c.statusOf(j, job.Progress{}).Status
	switch {
	case !j.State.Final(): // it is made at the turn's end
		return jsonText(textPage{Status: status})
	case changes == nil:
		return nil, errors.New("this job has no diff: it ran in a folder outside git, git could not read its files, or no worker finished its turn")
	}
	scope := diff.Turn
	if sinceStart {
		scope = diff.SinceStart
	}
	offset := int(min(args.Offset, math.MaxInt32))
	rest, err := diff.Read(ctx, g.blobs, changes, scope, offset, int(c.settings.MaxReplyBytes))
	if err != nil {
		return nil, job.Errorf(job.StoreError, "the job's diff cannot be read now: %v", err)
	}
	args.Offset = 0
	page := args.page(c.connection, rest)
	if page.NextOffset != nil {
		*page.NextOffset += offset
	}
	page.Status = status
	page.BaseCommit = changes.BaseCommit
	return jsonText(page)
}
