package service

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

const maxAttempts = 8

// BestOf has several agents attempt one task, each in a conversation and a workspace of its own.
func (t *Turns) BestOf(ctx context.Context, conn Connection, args api.BestOf) (Reply, error) {
	best, err := parseBestOf(conn, args)
	if err != nil {
		return Reply{}, err
	}
	message := api.SendMessage{Agent: best.Agents[0], Text: args.Text}
	message.TurnOptions = args.TurnOptions
	message.Isolate = true
	message.Fork = args.Fork
	call, err := t.messageCall(ctx, conn, message)
	if err != nil {
		return Reply{}, err
	}
	for _, agent := range best.Agents {
		attempt := call
		attempt.attempts = nil
		attempt.agent = agent
		attempt.request.Tool = "best_of"
		attempt.request.ID = ""
		attempt.request.NotifyURL = ""
		call.attempts = append(call.attempts, attempt)
	}
	call.request.Kind = job.KindBestOf
	call.request.Tool = "best_of"
	call.request.BestOf = best
	return t.run(ctx, conn, call)
}

func parseBestOf(conn Connection, args api.BestOf) (*job.BestOf, error) {
	switch {
	case len(args.Agents) < 2 || len(args.Agents) > maxAttempts:
		return nil, fmt.Errorf("agents must name 2 to %d agents, and may name one several times", maxAttempts)
	case args.Interactive || len(args.Fallback) > 0:
		return nil, errors.New("best_of takes neither interactive nor fallback: each attempt is one agent's own")
	}
	best := &job.BestOf{}
	for _, given := range args.Agents {
		agent, err := conn.agentName(given)
		if err != nil {
			return nil, fmt.Errorf("agents: %w", err)
		}
		if args.Model != "" && len(best.Agents) > 0 && agent != best.Agents[0] {
			return nil, errors.New("model is one agent's: leave it out, or name that agent several times")
		}
		best.Agents = append(best.Agents, agent)
	}
	if args.Judge == "" {
		return best, nil
	}
	judge, err := conn.agentName(args.Judge)
	if err != nil {
		return nil, fmt.Errorf("judge: %w", err)
	}
	best.Judge = judge
	return best, nil
}

// bestOf presents such a job with its attempts, whose answers share the room of one reply.
func (r *Results) bestOf(ctx context.Context, j *job.Job, room pageSize) (*api.BestOfResult, error) {
	attempts, err := readJobs(ctx, r.broker, j.Attempts)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	whole := turnOf(j, api.TextPage{})
	result := &api.BestOfResult{
		State:    whole.State,
		JobID:    j.ID,
		RawError: whole.RawError,
		Reason:   j.Result.Output.Inline,
		Attempts: []api.Turn{},
		Usage:    whole.Usage,
		Hint:     whole.Hint,
	}
	shares := len(attempts) + 1 // The winner is there twice.
	share := pageSize{bytes: room.bytes, chars: max(min(room.bytes, room.chars)/shares, 1)}
	for _, attempt := range attempts {
		turn := r.turn(ctx, attempt, share)
		turn.Agent = attempt.Conversation.Agent
		result.Attempts = append(result.Attempts, turn)
		if j.State == job.Completed && attempt.ID == j.Attempts[0] {
			result.Winner = &turn
		}
	}
	if len(attempts) < len(j.Attempts) {
		result.Hint = strings.TrimSpace(result.Hint + " The attempts whose conversations were reset are left out.")
	}
	return result, nil
}

// readJobs leaves out those that have been deleted.
func readJobs(ctx context.Context, b *broker.Broker, ids []string) ([]*job.Job, error) {
	var jobs []*job.Job
	for _, id := range ids {
		j, err := b.Job(ctx, id)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, j)
	}
	return jobs, nil
}
