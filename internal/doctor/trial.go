package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	trialPrompt = "This is a health check. Use no tool, and answer with the one word: ok"
	// pollInterval is how often a trial looks at the workers while its job has not ended.
	pollInterval = 2 * time.Second
	// notReadyGrace is how long the workers may state a problem before a trial gives up. Some pass, such as a container's restart.
	notReadyGrace = 15 * time.Second
	// stopTimeout bounds the stopping of a job that has not ended in time.
	stopTimeout = 15 * time.Second
)

// Trials takes one short, real turn with each of some agents. It is the only check that shows whether the model API accepts a key.
type Trials struct {
	Agents []string
	// Timeout bounds each trial, with its wait for a worker.
	Timeout time.Duration
}

// run takes the turns in parallel. Each outcome replaces the agent's earlier finding, since a real turn is the better evidence.
func (t Trials) run(ctx context.Context, gateway *client.Client, findings []Finding) []Finding {
	agents := slices.Compact(slices.Sorted(slices.Values(t.Agents)))
	outcomes := make([]Finding, len(agents))
	var running sync.WaitGroup
	for i, agent := range agents {
		running.Go(func() { outcomes[i] = trial{gateway: gateway, agent: agent, timeout: t.Timeout}.run(ctx) })
	}
	running.Wait()
	others := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return slices.Contains(agents, f.Subject) })
	return append(others, outcomes...)
}

// trial is one agent's turn. It is a task, so it leaves no conversation.
type trial struct {
	gateway *client.Client
	agent   string
	timeout time.Duration
}

func (t trial) run(ctx context.Context) Finding {
	began := time.Now()
	if err := t.takeTurn(ctx); err != nil {
		return Finding{Subject: t.agent, Problem: err.Error()}
	}
	finding := Finding{Subject: t.agent, Found: fmt.Sprintf("took a turn in %.1f s", time.Since(began).Seconds())}
	if status, err := agentStatus(ctx, t.gateway, t.agent); err == nil && status.Ready {
		finding.Found = "version " + status.CLIVersion + " " + finding.Found
		finding.Warnings = status.Limits
	}
	return finding
}

// takeTurn sends the job even if no worker answers, since a waiting job is what makes an autoscaler start one.
func (t trial) takeTurn(ctx context.Context) error {
	// With its own request ID, the call never joins the job of another run.
	args := api.Ask{Agent: t.agent, Prompt: trialPrompt}
	args.RequestID = "doctor-" + job.NewToken()
	limited, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	var handle api.Handle
	if err := t.gateway.Call(limited, "ask", args, &handle); err != nil {
		return fmt.Errorf("the gateway took no turn: %w", err)
	}
	turn, err := t.wait(limited, handle.JobID)
	if err == nil {
		return t.checkOutcome(limited, turn)
	}

	stopping, cancelStop := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancelStop()
	if errors.Is(limited.Err(), context.DeadlineExceeded) {
		err = t.explainTimeout(stopping, handle.JobID)
	}
	kill := api.KillJob{JobRef: api.JobRef{JobID: handle.JobID}}
	if killErr := t.gateway.Call(stopping, "kill_job", kill, new(api.JobStatus)); killErr != nil {
		return fmt.Errorf("%w; job %s may still run: %w", err, handle.JobID, killErr)
	}
	return err
}

// wait returns the job's result. It gives up early if the workers keep saying that they cannot run it.
func (t trial) wait(ctx context.Context, jobID string) (api.Turn, error) {
	args := api.WaitForJobs{JobIDs: []string{jobID}, WaitS: new(pollInterval.Seconds())}
	lastHealthy := time.Now()
	for {
		var waited api.WaitedJobs
		if err := t.gateway.Call(ctx, "wait_for_jobs", args, &waited); err != nil {
			return api.Turn{}, err
		}
		if len(waited.Done) > 0 {
			return waited.Done[0], nil
		}
		problem := t.workersProblem(ctx)
		if problem == "" {
			lastHealthy = time.Now()
		} else if time.Since(lastHealthy) >= notReadyGrace {
			return api.Turn{}, fmt.Errorf("no worker is ready: %s", problem)
		}
	}
}

// workersProblem returns what the workers say if none of them is ready. It is empty if there are none, or if that is not known.
func (t trial) workersProblem(ctx context.Context) string {
	status, err := agentStatus(ctx, t.gateway, t.agent)
	if err != nil || !hasWorker(t.agent, status) {
		return ""
	}
	return status.Problem
}

// checkOutcome returns nil for a turn that went well, and otherwise its cause and remedy.
func (t trial) checkOutcome(ctx context.Context, turn api.Turn) error {
	if turn.RawError == nil && turn.State == string(job.Completed) {
		return nil
	}
	cause := turn.State
	if turn.RawError != nil {
		cause = *turn.RawError
	}
	if problem := t.workersProblem(ctx); problem != "" {
		return fmt.Errorf("no worker is ready: %s", problem)
	}
	code, _, _ := strings.Cut(cause, ":")
	return fmt.Errorf("the turn failed with %s (%s)", cause, remedyFor(job.Code(code), turn.JobID))
}

func remedyFor(code job.Code, jobID string) string {
	switch code {
	case job.AuthError:
		return "give the workers a key or a login that the model API accepts"
	case job.RateLimited:
		return "try again later, or raise the key's limits with its vendor"
	case job.AgentUnavailable:
		return "see whether the workers have started, and read their log"
	default:
		return "look for job " + jobID + " in the workers' log"
	}
}

// explainTimeout says what the job was still waiting for.
func (t trial) explainTimeout(ctx context.Context, jobID string) error {
	var status api.JobStatus
	statusErr := t.gateway.Call(ctx, "check_job_status", api.JobRef{JobID: jobID}, &status)
	agent, agentErr := agentStatus(ctx, t.gateway, t.agent)
	overview, overviewErr := t.gateway.Overview(ctx)
	if err := errors.Join(statusErr, agentErr, overviewErr); err != nil {
		return fmt.Errorf("the turn did not end within %v: %w", t.timeout, err)
	}
	running, slots := slotsOf(overview, t.agent)
	switch {
	case status.Status != api.StatusSpawned:
		return fmt.Errorf("the turn began, but did not end within %v: check that the workers reach the model API, or raise --timeout",
			t.timeout)
	case !hasWorker(t.agent, agent):
		return fmt.Errorf("no worker came within %v: see why none starts, or raise --timeout if they are scaled up from zero", t.timeout)
	case !agent.Ready:
		return fmt.Errorf("no worker is ready: %s", agent.Problem)
	default:
		return fmt.Errorf("no turn was tried: the workers are ready and run %d jobs in %d slots, and after %v this one was still %s: "+
			"try again later, add workers, or raise --timeout", running, slots, t.timeout, status.Activity)
	}
}

func slotsOf(overview api.Overview, agent string) (running, slots int) {
	for _, worker := range overview.Workers {
		if worker.Agent == agent {
			running += worker.Running
			slots += worker.Capacity
		}
	}
	return running, slots
}
