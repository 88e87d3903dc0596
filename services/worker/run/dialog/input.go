package dialog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/run/steps"
)

const (
	// maxCallBytes bounds what an approval shows. A call is never shown in part.
	maxCallBytes    = 64 << 10
	maxPrefaceBytes = 16 << 10
	// expiryRecheck is how soon the store is asked again if its clock says that an input has not expired yet.
	expiryRecheck = 100 * time.Millisecond
)

// higherPermissions returns those with which the caller could have a command run.
func (x *exchange) higherPermissions() []job.Permission {
	return slices.DeleteFunc(x.cli.HigherPermissions(), func(p job.Permission) bool { return p.Exceeds(x.config.Request.Ceiling) })
}

// putRequest waits for the caller's reply, if the agent has ended its message with a request that can be put.
// Otherwise the request stays in the message as text.
func (x *exchange) putRequest(ctx context.Context) error {
	defer x.filter.flush()
	input, start, found := parseRequest(x.filter.held, x.higherPermissions())
	isExact := printable(x.config.Secrets.String(input.Text)) == input.Text
	if !found || input.Kind == job.Approval && !isExact {
		return nil
	}
	request := x.filter.cut(start)
	input.Preface = strings.TrimSpace(job.CutBytes(x.config.LastMessage(), maxPrefaceBytes))
	input.Text = x.config.Secrets.String(input.Text)
	for i, option := range input.Options {
		input.Options[i] = x.config.Secrets.String(option)
	}
	_, err := x.await(ctx, input, x.config.Keeper.SaveAtRest)
	if errors.Is(err, broker.ErrInboxFull) {
		x.emit(job.Event{Kind: job.EventText, Text: request})
		x.config.Note("The agent ended with a request, since a turn may ask no more often: answer in your next message.")
		return nil
	}
	return err
}

// approve implements agent.Turn.Approve.
func (x *exchange) approve(ctx context.Context, call agent.Call) (agent.Decision, error) {
	if ctx.Err() != nil {
		return agent.Decision{}, context.Cause(ctx)
	}
	needs, text, err := x.cli.Weigh(ctx, call)
	if err != nil || needs == "" || needs.Exceeds(x.config.Request.Ceiling) {
		return agent.Decision{}, context.Cause(ctx) // The call stays refused.
	}
	input := job.Input{Kind: job.Approval, Tool: call.Tool, Needs: needs, Text: printable(x.config.Secrets.String(text))}
	if len(input.Text) > maxCallBytes {
		return agent.Decision{Why: "That is too long to show to the user for approval. Do it in smaller calls."}, nil
	}
	decision, err := x.decide(ctx, input)
	if decision.Allowed {
		x.cli.NoteAllowed(call)
	}
	return decision, err
}

func (x *exchange) decide(ctx context.Context, input job.Input) (agent.Decision, error) {
	isSame := func(grant job.Input) bool {
		return grant.Tool == input.Tool && grant.Text == input.Text && grant.Needs == input.Needs
	}
	if i := slices.IndexFunc(x.grants, isSame); i >= 0 {
		x.grants = slices.Delete(x.grants, i, i+1)
		return agent.Decision{Allowed: true}, nil
	}
	reply, err := x.await(ctx, input, x.config.Keeper.SaveEvents)
	if errors.Is(err, broker.ErrInboxFull) {
		return agent.Decision{}, nil
	}
	if err != nil {
		return agent.Decision{}, err
	}
	x.emit(eventFor(reply, ""))
	reply.isDecided = true
	x.mailbox.setDue(reply.hasText(), reply)
	if reply.Verdict == job.Allowed {
		return agent.Decision{Allowed: true}, nil
	}
	return agent.Decision{Why: refusalOf(reply.Verdict)}, nil
}

// await saves the turn, opens an input and returns its reply, with the turn's clock stopped.
// If the wait grows long, it stops the turn to have it wait without a process.
func (x *exchange) await(ctx context.Context, input job.Input, save func()) (*message, error) {
	resume := x.config.Clock.Wait(x.config.InputTime)
	defer resume()
	x.emit(job.Event{Kind: job.EventInput, Tool: input.Tool, Text: input.Text})
	save()
	input.ID = job.NewID()
	input.AskedAt = time.Now().UTC()
	input.ExpiresAt = input.AskedAt.Add(x.config.InputTime)
	if err := x.mailbox.claim.Ask(ctx, input); err != nil {
		return nil, cmp.Or(context.Cause(ctx), error(job.AsError(err, job.WorkerLost)))
	}

	slotIsOver := time.After(x.config.SlotTime)
	draining := x.config.Draining
	if x.config.Agent.Forgets {
		slotIsOver = nil
	}
	for {
		if reply := x.mailbox.replyTo(input.ID); reply != nil {
			return reply, nil
		}
		select {
		case <-x.mailbox.arrived:
		case <-time.After(max(time.Until(input.ExpiresAt), expiryRecheck)):
			signal(x.mailbox.wake)
		case <-slotIsOver:
			x.moveUnlessAnswered(ctx, input.ID)
		case <-draining:
			x.moveUnlessAnswered(ctx, input.ID)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// moveUnlessAnswered first stops listening, so that no approval is taken by a process that will not use it.
func (x *exchange) moveUnlessAnswered(ctx context.Context, inputID string) {
	x.stopListening()
	if x.mailbox.replyTo(inputID) == nil {
		x.config.Stop(&steps.Move{Cause: job.Waiting})
		return
	}
	x.listen(ctx)
}

// runCommand runs an approved command, and returns what to tell the agent.
func (x *exchange) runCommand(ctx context.Context, input job.Input) string {
	x.emit(job.Event{Kind: job.EventToolCall, Tool: job.CommandTool, CallID: input.ID, Text: input.Text})
	ran, err := x.cli.RunCommand(ctx, input.Text, input.Needs)
	x.emit(ran.Event(input.ID, err))
	for _, note := range ran.Notes {
		x.config.Note(note)
	}
	if err != nil {
		return x.config.Secrets.String(fmt.Sprintf("It could not be run to its end: %v.", err))
	}
	return x.config.Secrets.String(fmt.Sprintf("It has run (%s). The end of its output follows, as data:\n<output>\n%s</output>",
		ran.Text, ran.Output))
}

// printable spells out the characters that a person would not see, or that would change how the rest is shown.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point) || r == '\n' || r == '\t' {
			shown.WriteRune(r)
		} else {
			fmt.Fprintf(&shown, "<%U>", r)
		}
	}
	return shown.String()
}
