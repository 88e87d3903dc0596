package rig

import (
	"fmt"
	"reflect"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Status is a job's status object.
type Status struct {
	Provider, JobID, RequestID, Status, Model, SpawnedAt, CompletedAt, Error string
	ContextID, PromptPreview, Cwd, Activity, Caller                          string
	PID                                                                      int
	KilledByUser, Joined                                                     bool
}

// Ask starts a job in the background, and returns its ID.
func (c *Client) Ask(agent, prompt string, args ...Args) string {
	c.T.Helper()
	var handle Status
	c.Decode("ask_"+agent, merge(Args{"prompt": prompt}, args), &handle)
	if handle.Status != "spawned" || handle.Provider != agent {
		c.T.Fatalf("the handle is %+v", handle)
	}
	return handle.JobID
}

// Answer waits for a job that must complete.
func (c *Client) Answer(jobID string) string {
	c.T.Helper()
	reply := c.Call("wait_for_job", Args{"job_id": jobID})
	if reply.IsError {
		c.T.Fatalf("job %s gave %s", jobID, reply.Text)
	}
	return reply.Text
}

// Status checks on a job.
func (c *Client) Status(jobID string) (status Status) {
	c.T.Helper()
	c.Decode("check_job_status", Args{"job_id": jobID}, &status)
	return status
}

// Jobs returns the IDs that list_jobs gives.
func (c *Client) Jobs(args Args) (ids []string) {
	c.T.Helper()
	var jobs []Status
	c.Decode("list_jobs", args, &jobs)
	for _, j := range jobs {
		ids = append(ids, j.JobID)
	}
	return ids
}

// ReadAll joins the pages of a tool that gives a text.
func (c *Client) ReadAll(tool string, args Args) (text string) {
	c.T.Helper()
	for offset := 0; ; {
		var page struct {
			Text       string
			NextOffset int
		}
		c.Decode(tool, merge(args, []Args{{"offset": offset}}), &page)
		text = text + page.Text
		offset = page.NextOffset
		if offset == 0 {
			return text
		}
	}
}

// Refuses checks that a call gives isError, with each of the parts.
func (c *Client) Refuses(tool string, args Args, parts ...string) {
	c.T.Helper()
	reply := c.Call(tool, args)
	if !reply.IsError {
		c.T.Fatalf("%s %v was not refused: %.500s", tool, args, reply.Text)
	}
	Contains(c.T, reply.Text, parts...)
}

// Equal ends the test unless got and want are the same.
func Equal[Value any](t testenv.T, got, want Value) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.2000s, want %.2000s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}
