package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxCommitMessageChars = 10_000
	defaultCommitMessage  = "Changes made through agentshim"
)

// Turns starts jobs of every kind. Its methods fail with a *Refusal if the arguments are valid but the job is not accepted.
type Turns struct {
	conversations *Conversations
	results       *Results
	waiter        *waiter
	submitter     *submitter
}

// Send sends a message in a conversation, and waits for the turn for as long as the call may.
func (t *Turns) Send(ctx context.Context, conn Connection, args api.SendMessage) (Reply, error) {
	call, err := t.messageCall(ctx, conn, args)
	if err != nil {
		return Reply{}, err
	}
	return t.run(ctx, conn, call)
}

// Start is Send that returns the job as soon as it is accepted.
func (t *Turns) Start(ctx context.Context, conn Connection, args api.SendMessage, receivers ...job.Receiver) (*job.Job, error) {
	call, err := t.messageCall(ctx, conn, args)
	if err := errors.Join(err, checkReceivers(conn, receivers...)); err != nil {
		return nil, err
	}
	call.receivers = receivers
	waiting, cancel := t.waiter.limit(ctx, noTimeout)
	defer cancel()
	accepted, err := t.submitter.submit(waiting, conn, call)
	return accepted.job, err
}

func (t *Turns) messageCall(ctx context.Context, conn Connection, args api.SendMessage) (turnCall, error) {
	agent, agentErr := conn.agentName(args.Agent)
	request, requestErr := newRequest(conn, job.KindTurn, args.TurnOptions)
	prompt, attachmentsErr := promptOf(conn, args.Text, args.Attached)
	err := errors.Join(
		agentErr,
		requestErr,
		attachmentsErr,
		checkPrompt(conn.Settings, "text", args.Text),
		checkID(conn.Settings, "context_id", args.ContextID),
	)
	if err != nil {
		return turnCall{}, err
	}
	request.Tool = "send_message"
	request.Prompt = prompt
	if request.Isolate && !args.Isolate && t.worksInPlace(ctx, conn, agent, args) {
		request.Isolate = false
	}
	return t.withFork(ctx, conn, args.Fork, turnCall{
		agent:     agent,
		contextID: args.ContextID,
		createNew: args.CreateNew,
		request:   request,
		limits:    limitsOf(args.TurnOptions).withDefaults(conn.Defaults),
	})
}

// worksInPlace reports whether a message goes on with a conversation in a folder of the user's, which can no longer be isolated.
func (t *Turns) worksInPlace(ctx context.Context, conn Connection, agent string, args api.SendMessage) bool {
	if args.ContextID == "" || args.CreateNew {
		return false
	}
	conversation, err := t.conversations.find(ctx, conn, api.ConversationRef{ContextID: args.ContextID, Agent: agent}, api.OtherCaller{})
	return err == nil && conversation.Workspace.Directory != ""
}

// Ask gives an agent one task, which leaves no conversation. By default it returns the job's handle at once.
func (t *Turns) Ask(ctx context.Context, conn Connection, args api.Ask) (Reply, error) {
	agent, agentErr := conn.agentName(args.Agent)
	request, requestErr := newRequest(conn, job.KindTask, args.TurnOptions)
	prompt, attachmentsErr := promptOf(conn, args.Prompt, args.Attached)
	if err := errors.Join(agentErr, requestErr, attachmentsErr, checkPrompt(conn.Settings, "prompt", args.Prompt)); err != nil {
		return Reply{}, err
	}
	request.Tool = "ask_" + agent
	request.Prompt = prompt
	return t.run(ctx, conn, turnCall{
		agent:      agent,
		request:    request,
		limits:     limitsOf(args.TurnOptions).withDefaults(conn.Defaults),
		background: args.Background == nil || *args.Background,
	})
}

// Review has an agent review a workspace's changes, with the permission to read only.
func (t *Turns) Review(ctx context.Context, conn Connection, args api.Review) (Reply, error) {
	options := api.TurnOptions{RunOptions: args.RunOptions}
	agent, agentErr := conn.agentName(args.Agent)
	request, requestErr := newRequest(conn, job.KindReview, options)
	instructionsErr := checkLength("instructions", args.Instructions, maxReviewInstructionsChars, "for any review")
	if err := errors.Join(agentErr, requestErr, instructionsErr, checkReviewBase(args)); err != nil {
		return Reply{}, err
	}
	request.Tool = "review"
	request.Prompt = job.TextPrompt(reviewPromptWith(args.Instructions))
	request.Schema = reviewSchema
	request.Review = &job.Review{Base: strings.TrimSpace(args.Base)}
	call, err := t.withFork(ctx, conn, args.Fork, turnCall{
		agent:   agent,
		request: request,
		limits:  limitsOf(options).withDefaults(conn.Defaults),
	})
	if err != nil {
		return Reply{}, err
	}
	return t.run(ctx, conn, call)
}

// withFork returns the call as one that begins in a copy of another conversation, if the arguments ask for that.
func (t *Turns) withFork(ctx context.Context, conn Connection, args api.Fork, call turnCall) (turnCall, error) {
	switch {
	case args == api.Fork{}:
		return call, nil
	case args.ForkFrom == "":
		return turnCall{}, errors.New("fork_agent, fork_turn and fork_history need fork_from")
	case call.request.Directory != "" || len(call.request.Repos()) > 0:
		return turnCall{}, errors.New("a fork has its workspace already: leave working_directory and repo out, and repos too")
	}
	ref := api.ConversationRef{ContextID: args.ForkFrom, Agent: cmp.Or(args.ForkAgent, call.agent)}
	source, err := t.conversations.find(ctx, conn, ref, api.OtherCaller{})
	switch {
	case errors.Is(err, ErrNotFound):
		return turnCall{}, fmt.Errorf("fork_from: %w; if it is another agent's, name that in fork_agent", err)
	case err != nil:
		return turnCall{}, err
	case source.Address.Agent == call.agent && args.ForkFrom == call.contextID:
		return turnCall{}, errors.New("a fork is a new context: give it another context_id than fork_from")
	}
	if args.ForkTurn != nil {
		if call.forkTurn, err = parseTurn("fork_turn", *args.ForkTurn); err != nil {
			return turnCall{}, err
		}
	}
	call.forkFrom = &source.Address
	call.forkHistory = args.ForkHistory
	call.request.Directory = source.Workspace.Directory // a user's own folder is shared, unless the call isolates
	return call, nil
}
