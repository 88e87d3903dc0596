package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/scripted"
)

// CheckUsageVariable is for the tests' own environment. If it is set, each rig fails its test unless
// every turn that its services' clients start has the usage that the model reported meanwhile.
const CheckUsageVariable = "AGENTSHIM_TEST_CHECK_USAGE"

type tryFunc = func(ctx context.Context, tool string, args Args) (Reply, error)

// usageCheck compares turns with the model's ledger. Turns that overlap are compared as a group.
type usageCheck struct {
	model *scripted.Model

	mu sync.Mutex
	// calls are those in flight, and jobs how to ask about each job of the group.
	calls int
	jobs  map[string]tryFunc
	// ledger is the model's as the group began.
	ledger job.Usage
	// unknowable says that the group has a turn whose usage has died with a process.
	unknowable bool
	// checked holds the jobs of earlier groups, which a call may name again.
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

// UncheckedUsage is for a test whose turns are known to differ from the ledger. Say why beside the call.
func (r *Rig) UncheckedUsage() *Rig {
	r.usage = nil
	return r
}

func (c *usageCheck) watch(try tryFunc) tryFunc {
	return func(ctx context.Context, tool string, args Args) (Reply, error) {
		c.beginCall()
		reply, err := try(ctx, tool, args)
		var named struct{ JobID string }
		_ = json.Unmarshal([]byte(reply.Text), &named) // a plain answer names no job
		if !slices.Contains([]string{"send_message", "review"}, tool) && !strings.HasPrefix(tool, "ask_") {
			c.endCall("", try, false)
		} else {
			c.endCall(named.JobID, try, err != nil || named.JobID == "")
		}
		return reply, err
	}
}

func (c *usageCheck) beginCall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls == 0 && len(c.jobs) == 0 {
		c.ledger = c.model.Usage()
		c.unknowable = false
	}
	c.calls++
}

func (c *usageCheck) endCall(jobID string, try tryFunc, unknowable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls--
	c.unknowable = c.unknowable || unknowable
	if jobID != "" && !c.checked[jobID] {
		c.jobs[jobID] = try
	}
	if c.calls == 0 && len(c.jobs) > 0 {
		c.compare()
	}
}

// compare ends the group, unless one of its jobs is still running.
func (c *usageCheck) compare() {
	var counted job.Usage
	var turns []string
	for jobID, try := range c.jobs {
		var status struct {
			Status, Error, PromptPreview, CompletedAt string
			Usage                                     job.Usage
		}
		reply, err := try(context.Background(), "check_job_status", Args{"job_id": jobID})
		if cmp.Or(err, json.Unmarshal([]byte(reply.Text), &status)) != nil || strings.HasPrefix(status.Error, string(job.WorkerLost)) {
			c.unknowable = true
			continue
		}
		if status.CompletedAt == "" {
			return
		}
		counted.Add(status.Usage)
		turns = append(turns, fmt.Sprintf("%q (%s)", status.PromptPreview, status.Status))
	}
	counted.CostUSD = 0
	if reported := c.model.UsageSince(c.ledger); counted != reported && !c.unknowable {
		fault := fmt.Sprintf("the usage of %s is %+v, but the API reported %+v", strings.Join(turns, " and "), counted, reported)
		c.faults = append(c.faults, fault)
	}
	for jobID := range c.jobs {
		c.checked[jobID] = true
	}
	clear(c.jobs)
}
