package rig

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
)

// Status is the result of check_job_status.
type Status struct {
	api.JobStatus
	// Cwd replaces the embedded Directory.
	Cwd string `json:"cwd"`
}

// Ask starts a job in the background, and returns its ID.
func (c *Client) Ask(agent, prompt string, args ...Args) string {
	c.T.Helper()
	var handle api.Handle
	c.Decode("ask_"+agent, merge(Args{"prompt": prompt}, args...), &handle)
	if handle.Status != "spawned" || handle.Agent != agent {
		c.T.Fatalf("the handle is %+v", handle)
	}
	return handle.JobID
}

// Answer waits for a job that must complete, and returns its answer.
func (c *Client) Answer(jobID string) string {
	c.T.Helper()
	reply := c.Call("wait_for_job", Args{"job_id": jobID})
	if reply.IsError {
		c.T.Fatalf("job %s gave %s", jobID, reply.Text)
	}
	return reply.Text
}

// Outcome waits for a job of any kind to end.
func (c *Client) Outcome(jobID string) Turn {
	c.T.Helper()
	var waited struct{ Done []Turn }
	c.Decode("wait_for_jobs", Args{"job_ids": []string{jobID}}, &waited)
	return waited.Done[0]
}

// Status returns a job's status.
func (c *Client) Status(jobID string) Status {
	c.T.Helper()
	var status Status
	c.Decode("check_job_status", Args{"job_id": jobID}, &status)
	return status
}

// Jobs returns the IDs that list_jobs gives.
func (c *Client) Jobs(args Args) []string {
	c.T.Helper()
	var jobs []api.JobStatus
	c.Decode("list_jobs", args, &jobs)
	var ids []string
	for _, j := range jobs {
		ids = append(ids, j.JobID)
	}
	return ids
}

// ReadAll joins the pages of a tool that gives a text.
func (c *Client) ReadAll(tool string, args Args) string {
	c.T.Helper()
	var text strings.Builder
	offset := 0
	for {
		var page api.TextPage
		c.Decode(tool, merge(args, Args{"offset": offset}), &page)
		text.WriteString(page.Text)
		if page.NextOffset == nil {
			return text.String()
		}
		offset = *page.NextOffset
	}
}

// Refuses checks that a call's reply is an error whose text holds each of the parts.
func (c *Client) Refuses(tool string, args Args, parts ...string) {
	c.T.Helper()
	reply := c.Call(tool, args)
	if !reply.IsError {
		c.T.Fatalf("%s %v was not refused: %.500s", tool, args, reply.Text)
	}
	Contains(c.T, reply.Text, parts...)
}

// AwaitInput waits until a job waits for an answer, and returns what to.
func (c *Client) AwaitInput(jobID string) api.Input {
	c.T.Helper()
	var status Status
	testenv.Eventually(c.T, time.Minute, "job "+jobID+" waits for an answer", func() bool {
		status = c.Status(jobID)
		return status.Input != nil || status.CompletedAt != ""
	})
	if status.Input == nil {
		c.T.Fatalf("job %s is %s, and has not asked: %s", jobID, status.Status, status.Error)
	}
	return *status.Input
}

// Reply answers what a turn waits for, and returns the turn as it is next.
func (c *Client) Reply(waiting Turn, args Args) Turn {
	c.T.Helper()
	waiting.Want(c.T, api.StateWaiting, "")
	all := Args{"job_id": waiting.JobID, "input_id": waiting.Input.ID}
	maps.Copy(all, args)
	var turn Turn
	c.Decode("answer_job", all, &turn)
	return turn
}

// Steer gives a job a message, which must not come too late.
func (c *Client) Steer(jobID, text string, args ...Args) api.SteerResult {
	c.T.Helper()
	all := Args{"job_id": jobID, "text": text}
	for _, more := range args {
		maps.Copy(all, more)
	}
	var result api.SteerResult
	c.Decode("steer_job", all, &result)
	return result
}

// Question returns a directive with which the scripted model asks the caller.
func Question(text string, options ...string) string {
	for _, option := range options {
		text += "<option>" + option + "</option>"
	}
	return "[[say I need to know. <ask_user>" + text + "</ask_user>]]"
}

// AskToRun returns a directive with which the scripted model asks to have a command run.
func AskToRun(permission, command string) string {
	return fmt.Sprintf("[[say The sandbox stops this. <ask_to_run permission=%q>%s</ask_to_run>]]", permission, command)
}
