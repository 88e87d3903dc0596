package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/recap"
)

// A turn that falls back ends in its conversation, which keeps its last step. In the same commit the job moves to a fork of that
// conversation for the next agent, as an interrupted turn whose prompt has yet to be sent.

// nextAgent is the agent that is to take a turn over, with what has been read for it before the commit.
type nextAgent struct {
	// agent is empty if none can.
	agent string
	// rest are the agents that come after it.
	rest  []string
	recap *job.Recap
	// passedOver says of each agent before it why that cannot take the turn.
	passedOver []string
}

// fallBack gives the turn to the next of its request's agents, or else ends it with move.Limit.
func (c *Claim) fallBack(ctx context.Context, move Move) error {
	next := c.broker.chooseNextAgent(ctx, c.Job.Request)
	if next.agent != "" {
		next.recap = c.recapSoFar(ctx, move.Events)
	}
	return c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		t.setStep(j, move.Step)
		t.interrupt(j, job.FellBack)
		j.Step.Notes = slices.Concat(j.Step.Notes, next.passedOver)
		source := t.conversation(j.Conversation)
		switch {
		case source == nil:
			return ErrFenced
		case j.Stop != nil:
			t.fail(j, j.Stop)
			return nil
		}
		fork, err := t.forkForNextAgent(j, source, next)
		if err != nil {
			j.Step.Notes = append(j.Step.Notes, "No other agent has taken the turn over: "+job.AsError(err, job.StoreError).Detail+".")
			t.fail(j, move.Limit)
			return nil
		}
		t.endInSource(j, source)
		t.moveToFork(j, fork, next.rest)
		return nil
	})
}

// chooseNextAgent returns the first agent that is ready. Failing that, it returns the first whose workers do not answer,
// since those may be started on demand.
func (b *Broker) chooseNextAgent(ctx context.Context, request job.Request) nextAgent {
	var next nextAgent
	var silent []string
	for i, agent := range request.Fallback {
		readiness, err := b.bus.Readiness(ctx, agent, request.Client.Profile)
		switch {
		case err != nil:
			silent = append(silent, agent)
		case readiness.Ready:
			next.agent = agent
			next.rest = slices.Concat(silent, request.Fallback[i+1:])
			return next
		default:
			problem := strings.TrimSuffix(readiness.Problem, ".")
			next.passedOver = append(next.passedOver, fmt.Sprintf("The fallback %s is not ready: %s.", agent, problem))
		}
	}
	if len(silent) > 0 {
		next.agent = silent[0]
		next.rest = silent[1:]
	}
	return next
}

// recapSoFar tells of the claim's conversation, up to those events of its turn.
func (c *Claim) recapSoFar(ctx context.Context, events []job.Event) *job.Recap {
	b := c.broker
	source := recap.Source{Conversation: &c.Conversation, Unfinished: recap.Unfinished(ctx, b.blobs, &c.Job, events)}
	// The conversation counts this turn only if that had begun when it was claimed.
	source.EndedTurns = c.Conversation.Turns
	if c.Job.HasBegun() {
		source.EndedTurns--
	}
	source.Jobs, _ = b.endedJobs(ctx, &c.Conversation) // the recap then says that they are missing
	return recap.Make(ctx, b.blobs, source)
}

// forkForNextAgent returns a conversation that has the files of the job's step. If it fails, it has changed nothing.
func (t *txn) forkForNextAgent(j *job.Job, source *job.Conversation, next nextAgent) (*job.Conversation, error) {
	if err := t.checkFallback(j, source, next); err != nil {
		return nil, err
	}
	fork := &job.Conversation{
		Address:    job.Address{Caller: source.Address.Caller, Agent: next.agent, ID: job.NewToken()},
		UID:        job.NewToken(),
		OneShot:    source.OneShot,
		Jobs:       []string{j.ID},
		Turns:      1,
		UpdatedAt:  t.now,
		Workspace:  forkedWorkspace(source.Workspace),
		Checkpoint: withoutSession(detach(*j.Step.Checkpoint)),
		Recap:      next.recap,
	}
	fork.Checkpoint.Revision = job.NewToken()
	if err := t.inherit(fork, source); err != nil {
		return nil, err
	}
	if source.Workspace.Directory != "" {
		j.Request.Directory = source.Workspace.Directory
	}
	return fork, nil
}

// checkFallback says why a turn cannot go to the next agent, if it cannot.
func (t *txn) checkFallback(j *job.Job, source *job.Conversation, next nextAgent) error {
	checkpoint := j.Step.Checkpoint
	switch {
	case next.agent == "":
		return errors.New("none is ready")
	case checkpoint == nil || checkpoint.Unsaved || !holdsBases(j, source, *checkpoint):
		return errors.New("its files could not be saved")
	case t.broker.isPinned(source):
		return fmt.Errorf("another agent's worker is not known to see %s (SHIM_WORKDIR_SHARED)", source.Workspace.UserFolder())
	case t.atLimit[conversationsCounter(j.Conversation.Caller)]:
		return fmt.Errorf("you have %d contexts, which is the limit (SHIM_MAX_CONTEXTS)", t.broker.options.CallerConversations)
	}
	if refusal := t.checkQuotas(j); refusal != nil {
		return refusal
	}
	return nil
}

// endInSource does for a job's conversation all that the job's end would.
func (t *txn) endInSource(j *job.Job, source *job.Conversation) {
	step := j.Step
	t.keepLastStep(j, job.Result{})
	t.collectOutlivedChains(source)
	t.dropStep(j, source)
	t.leave(j, source)
	j.Step = step
}

// moveToFork makes a job the first turn of the fork, and offers it to that agent's workers.
func (t *txn) moveToFork(j *job.Job, fork *job.Conversation, rest []string) {
	left := j.Conversation
	t.setConversation(fork.Address, fork)
	t.shortenAncestry(fork)

	j.EarlierAgents = append(slices.Clone(j.EarlierAgents), job.AgentUsage{Agent: left.Agent, Usage: j.OwnUsage(j.Step.Usage)})
	j.Conversation = fork.Address
	j.ConversationUID = fork.UID
	j.Turn = fork.Turns
	j.Successor = ""
	j.Inbox.Open = nil // it was the last agent that asked
	j.ReservedSlots = reservedSlots(j.FallbackReserves, fork.Address.Agent)
	j.Request.Fallback = rest
	j.Request.Model = ""
	j.Request.Effort = ""

	j.Step.Checkpoint = new(fork.Checkpoint)
	j.Step.HasPrompt = false
	j.Step.Compacted = false
	j.Step.Notes = append(j.Step.Notes, fallbackNotes(left, fork)...)
	t.dispatch(j)
}

func reservedSlots(reserves []job.Reserve, agent string) int {
	for _, reserve := range reserves {
		if reserve.Agent == agent {
			return reserve.Slots
		}
	}
	return 0
}

func fallbackNotes(left job.Address, fork *job.Conversation) []string {
	agent := fork.Address.Agent
	notes := []string{fmt.Sprintf("%s reached its rate limit, so %s took the turn over.", left.Agent, agent)}
	if !fork.OneShot {
		const format = "It did so in the new conversation %q; %s keeps %q as it left it."
		notes = append(notes, fmt.Sprintf(format, fork.Address.ID, left.Agent, left.ID))
	}
	if fork.Recap.Missing > 0 {
		notes = append(notes, missingTurnsNote)
	}
	return notes
}

// isFallingBack reports whether the edit gives a job to another agent.
func isFallingBack(e *edit[job.Job]) bool {
	return e.before != nil && e.after != nil && len(e.after.EarlierAgents) > len(e.before.EarlierAgents)
}

// asRateLimited returns a job that falls back as it would have ended otherwise, which is how it counts for the agent that it leaves.
func (t *txn) asRateLimited(e *edit[job.Job]) *job.Job {
	ended := *e.before
	ended.State = job.Failed
	ended.EndedAt = t.now
	ended.Result.Usage = e.after.Step.Usage
	return &ended
}
