package run

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/run/dialog"
	"github.com/agentshim/agentshim/services/worker/run/steps"
)

// isSteered returns what tells the keeper to move the turn for a message, or nil if that is needless or impossible.
func isSteered(about agent.Description, mailbox *dialog.Mailbox) func() bool {
	if about.Steers || about.Forgets {
		return nil
	}
	return mailbox.HasDue
}

// newDialog is called once the invocation has its keeper and its recorder.
func newDialog(in invocation, mailbox *dialog.Mailbox, clock *steps.Clock, stop func(cause error)) *dialog.Dialog {
	e := in.env
	l := e.key.Launcher
	ws := e.entry.Workspace
	return dialog.New(dialog.Config{
		Request:   e.job.Record.Request,
		Agent:     l.Agent,
		Mailbox:   mailbox,
		Keeper:    in.keeper,
		Clock:     clock,
		Secrets:   l.Secrets,
		InputTime: l.Settings.InputTime.Duration,
		SlotTime:  l.Settings.InputSlotTime.Duration,
		Draining:  drainSignal(e.job),
		Open: func(ctx context.Context, message job.Message) (job.Prompt, error) {
			prompt, err := message.Prompt.Load(ctx, e.host.Blobs)
			if err != nil {
				return nil, err
			}
			return ws.Attach(message.ID, prompt)
		},
		Missing:     func(ids []string) []string { return ws.Transcript.Missing(ids, l.Agent.IsQueued) },
		LastMessage: in.recorder.LastMessage,
		Note:        e.note,
		Stop:        stop,
	})
}

// talk gives a CLI the turn, with the caller's messages, and holds its answer to the job's schema.
func (in invocation) talk(ctx context.Context, cli dialog.CLI, turn agent.Turn, checker *verifier) (agent.Result, error) {
	if err := in.dialog.Begin(ctx); err != nil {
		return agent.Result{}, err
	}
	j := in.env.job
	run := func(ctx context.Context, turn agent.Turn) (agent.Result, error) {
		turn.Prompt = checker.announce(turn.Prompt)
		return in.dialog.Run(ctx, cli, turn, j.resumes.hasPrompt(), checker.review)
	}
	return ask(ctx, run, turn, j.Record.Request.Schema, in.recorder.LastMessage)
}
