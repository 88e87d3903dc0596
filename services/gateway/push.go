package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

const maxMessageChars = 10_000

func (g *Gateway) pushTools(conn *connection) []*tool {
	if !conn.caller.Push {
		return nil
	}
	return []*tool{{
		name: "push_branch", run: g.pushBranch, required: []string{"context_id", "branch"}, annotations: mcp.ToolAnnotations{DestructiveHint: new(false), IdempotentHint: true},
		description: "Push all that a conversation changed in its repo to a branch, as one commit. Never forced: others' commits there are merged with.",
		properties: properties{
			"context_id":   text(""),
			"branch":       text(""),
			"message":      text("The commit message."),
			"keep_commits": boolean("Push the agent's own commits, and one more for what it left uncommitted. Default false."),
			"agent":        choice("", conn.caller.Agents...),
		},
	}}
}

func (g *Gateway) pushBranch(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		contextArguments
		Branch      string `json:"branch"`
		Message     string `json:"message"`
		KeepCommits bool   `json:"keep_commits"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	branch := strings.TrimPrefix(strings.TrimSpace(args.Branch), "refs/heads/")
	message := cmp.Or(strings.TrimSpace(args.Message), "Changes made through agentshim")
	if err := errors.Join(repo.CheckRef("branch", cmp.Or(branch, " ")), checkLength("message", message, maxMessageChars, "for any commit")); err != nil {
		return nil, err
	}
	conversation, err := g.findContext(ctx, c.connection, args.contextArguments)
	if err != nil {
		return nil, err
	}
	// A push changes something outside, which a call from inside a read-only turn may not.
	request := job.Request{Kind: job.KindPush, Tool: c.tool.name, Client: c.client, Permission: job.Edit, Timeout: c.settings.Timeout.Duration}
	request.Push = &job.Push{Branch: branch, KeepCommits: args.KeepCommits}
	return g.runTurn(ctx, c, turnCall{agent: conversation.Address.Agent, contextID: args.ContextID, request: request, prompt: message, reply: c.defaults})
}

func (g *Gateway) presentPush(ctx context.Context, j *job.Job) (*mcp.CallToolResult, error) {
	if j.Result.Error != nil {
		return nil, j.Result.Error
	}
	pushed, err := j.Result.Output.Read(ctx, g.blobs)
	return textResult(pushed), err
}
