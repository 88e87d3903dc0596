package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/scripted"
)

// CheckUsageVariable is read from the tests' own environment. If it is set, a test fails unless each turn that its clients
// start has the usage that the scripted model reported during that turn.
const CheckUsageVariable = "AGENTSHIM_TEST_CHECK_USAGE"

type tryFunc = func(ctx context.Context, tool string, args Args) (Reply, error)

// usageCheck compares turns with the model's ledger. The ledger cannot tell overlapping turns apart, so they are compared as a group.
type usageCheck struct {
	model *scripted.Model

	mu            sync.Mutex
	callsInFlight int
	// jobs maps each job of the current group to a client that may ask about it.
	jobs map[string]tryFunc
	// ledger is the model's ledger at the start of the group.
	ledger job.Usage
	// isUnknowable is set if the usage of one of the group's turns was lost with a process.
	isUnknowable bool
	// checked holds the jobs of earlier groups, which a retry may name again.
	checked map[string]bool
	faults  []string
}

func (r *Rig) checkUsage() {
	check := &usageCheck{model: r.Model, jobs: map[string]tryFunc{}, checked: map[string]bool{}}
	r.usage = check
	r.T.Cleanup(func() {
		check.mu.Lock()
		defer check.mu.Unlock()
		if r.usage != nil && len(check.faults) > 0 {
			r.T.Fatalf("%s", strings.Join(check.faults, "\n"))
		}
	})
}

// UncheckedUsage turns the check off, for a test whose turns are known to differ from the ledger. Say why beside the call.
func (r *Rig) UncheckedUsage() *Rig {
	r.usage = nil
	return r
}

// watch returns a function that calls try, and checks the usage of the turns that it starts.
func (c *usageCheck) watch(try tryFunc) tryFunc {
	return func(ctx context.Context, tool string, args Args) (Reply, error) {
		c.beginCall()
		defer c.endCall()
		reply, err := try(ctx, tool, args)
		if tool == "send_message" || tool == "review" || strings.HasPrefix(tool, "ask_") {
			var handle api.Handle
			_ = json.Unmarshal([]byte(reply.Text), &handle) // A plain answer or a failed call names no job.
			c.addJob(handle.JobID, try)
		}
		return reply, err
	}
}

func (c *usageCheck) beginCall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.callsInFlight == 0 && len(c.jobs) == 0 {
		c.ledger = c.model.Usage()
		c.isUnknowable = false
	}
	c.callsInFlight++
}

// addJob adds a job to the group. An empty ID stands for a job that may have run, but that we cannot ask about.
func (c *usageCheck) addJob(jobID string, try tryFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if jobID == "" {
		c.isUnknowable = true
	} else if !c.checked[jobID] {
		c.jobs[jobID] = try
	}
}

func (c *usageCheck) endCall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.callsInFlight--
	if c.callsInFlight == 0 && len(c.jobs) > 0 {
		c.compareLocked()
	}
}

// compareLocked compares the group with the ledger and ends it, unless one of its jobs is still running.
func (c *usageCheck) compareLocked() {
	var counted job.Usage
	var turns []string
	for jobID, try := range c.jobs {
		status, err := fetchStatus(try, jobID)
		if err != nil || strings.HasPrefix(status.Error, string(job.WorkerLost)) {
			c.isUnknowable = true
			continue
		}
		if status.CompletedAt == "" {
			return
		}
		counted.Add(status.Usage)
		turns = append(turns, fmt.Sprintf("%q (%s)", status.PromptPreview, status.Status))
	}
	counted.CostUSD = 0 // The CLI works the cost out, and the API does not report it.
	if reported := c.model.UsageSince(c.ledger); counted != reported && !c.isUnknowable {
		fault := fmt.Sprintf("the usage of %s is %+v, but the API reported %+v", strings.Join(turns, " and "), counted, reported)
		c.faults = append(c.faults, fault)
	}
	for jobID := range c.jobs {
		c.checked[jobID] = true
	}
	clear(c.jobs)
}

func fetchStatus(try tryFunc, jobID string) (api.JobStatus, error) {
	reply, err := try(context.Background(), "check_job_status", Args{"job_id": jobID})
	if err != nil {
		return api.JobStatus{}, err
	}
	var status api.JobStatus
	err = json.Unmarshal([]byte(reply.Text), &status)
	return status, err
}
