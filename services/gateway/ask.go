package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

func (g *Gateway) askTools(conn *connection) []*tool {
	own := func() properties {
		return turnProperties(cmp.Or(conn.settings.Permission, job.Read)).with(properties{
			"prompt": text(""), "background": boolean("Default true: return a jobId for wait_for_job at once."),
		})
	}
	tools := []*tool{{
		name: "ask", unlisted: true, required: []string{"agent", "prompt"}, properties: own().with(properties{"agent": text("")}),
		run: func(ctx context.Context, c *call) (*mcp.CallToolResult, error) { return g.ask(ctx, c, "") },
	}}
	for _, agent := range conn.caller.Agents {
		if !slices.Contains(config.BuiltInAgents(), agent) && conn.only == "" {
			continue // send_message reaches the others, at no cost to the list
		}
		t := &tool{
			name: "ask_" + agent, forOneAgent: true, required: []string{"prompt"}, properties: own(),
			description: "Give the " + agent + " coding agent one task, with no conversation before or after.",
			run:         func(ctx context.Context, c *call) (*mcp.CallToolResult, error) { return g.ask(ctx, c, agent) },
		}
		if agent == "gemini" {
			delete(t.properties, "reasoning_effort")
		}
		tools = append(tools, t)
	}
	return tools
}

func (g *Gateway) ask(ctx context.Context, c *call, agent string) (*mcp.CallToolResult, error) {
	args := struct {
		turnArguments
		Agent      string `json:"agent"`
		Prompt     string `json:"prompt"`
		Background bool   `json:"background"`
	}{Agent: agent, Background: true}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agent, agentErr := c.agentName(args.Agent)
	request, err := args.request(c, job.Request{Kind: job.KindTask, Permission: cmp.Or(c.settings.Permission, job.Read), Timeout: c.settings.JobTimeout.Duration})
	if err := errors.Join(agentErr, err, c.checkPrompt("prompt", args.Prompt)); err != nil {
		return nil, err
	}
	request.Tool = "ask_" + agent
	return g.runTurn(ctx, c, turnCall{agent: agent, request: request, prompt: args.Prompt, reply: args.orElse(c.defaults), background: args.Background})
}

// handle gives what a caller needs to come back for a job.
func handle(j *job.Job, status string, joined bool) (*mcp.CallToolResult, error) {
	hint := ""
	if !j.State.Final() {
		hint = strings.Join(j.Result.Notes, " ")
	}
	return jsonText(struct {
		Provider string `json:"provider"`
		JobID    string `json:"jobId"`
		Status   string `json:"status"`
		Joined   bool   `json:"joined,omitempty"`
		Hint     string `json:"hint,omitempty"`
	}{j.Conversation.Agent, j.ID, status, joined, hint})
}

// plainAnswer gives a finished job's answer as it is, with one line of ours if it needs one.
func (g *Gateway) plainAnswer(ctx context.Context, conn *connection, j *job.Job, maxChars *float64) (*mcp.CallToolResult, error) {
	if j.ID == "" {
		return nil, j.Result.Error
	}
	if j.State != job.Completed {
		result, err := jsonText(conn.statusOf(j, job.Progress{}))
		result.IsError = true
		return result, err
	}
	turn := g.describeTurn(ctx, conn, j, maxChars)
	if turn.unreadable {
		return nil, errors.New(*turn.RawError)
	}
	answer := turn.Output
	if strings.TrimSpace(answer) == "" && turn.NextOffset == 0 {
		answer = "(empty response)"
	}
	if turn.RawError != nil {
		turn.Hint = *turn.RawError + ". " + turn.Hint
	}
	if turn.Hint != "" {
		answer += "\n\n[agentshim] " + job.OneLine(turn.Hint, 2000)
	}
	result := textResult(answer)
	if turn.Structured != nil { // a client may show only this, so it says all that the text does
		result.StructuredContent = map[string]any{"structuredOutput": turn.Structured, "jobId": j.ID, "hint": turn.Hint}
	}
	return result, nil
}
