package run

import (
	"context"
	"log/slog"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/run/history"
	"github.com/agentshim/agentshim/services/worker/run/steps"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// attemptResult is an exchange in a conversation, with what the checkpoint needs to know of it.
type attemptResult struct {
	exchange
	turn history.Turn
	// origin is that of the CLI that ran it.
	origin origin
	// damage, if set, says why the transcript on disk must not be stored.
	damage *job.Error
}

// resumeConversation returns the ways to put the prompt to the model, in order, and a CLI that is ready for the first.
func resumeConversation(ctx context.Context, e env, checkpoint job.Checkpoint, prompt job.Prompt) (readyCLI, []history.Attempt, error) {
	attempts := history.Attempts(checkpoint, e.model(), prompt)
	if setAside, ok := history.SetAsideAttempt(checkpoint); ok {
		// If that turn cannot be resumed, the conversation goes on without it.
		cli, err := startCLI(ctx, e, history.RewindTo(checkpoint, setAside.From))
		if err == nil && cli.Serves(e.key) {
			return cli, slices.Insert(attempts, 0, setAside), nil
		}
	}
	cli, err := ensureCLI(ctx, e, checkpoint)
	return cli, attempts, err
}

// readyTurn is a prompt that is ready to be sent.
type readyTurn struct {
	prompt     job.Prompt
	checkpoint job.Checkpoint
	// cli is ready for the first of attempts.
	cli      readyCLI
	attempts []history.Attempt
	files    workspace.Watch
}

// turnResult is a turn whose agent has stopped working.
type turnResult struct {
	answer answer
	last   attemptResult
	// keeper has ended, and store has what its steps have saved.
	keeper *steps.Keeper
	store  *stepStore
}

// converse makes the turn's attempts in order, until one has had an effect or none is left.
func converse(ctx context.Context, e env, turn readyTurn) turnResult {
	resume := e.host.Lull.Suspend()
	defer resume()
	ctx, in := beginInvocation(ctx, e, turn)
	defer in.close()

	last := attempt(ctx, in, turn, turn.cli, turn.attempts[0])
	for _, next := range turn.attempts[1:] {
		if !last.turn.MayTryAgain() {
			break
		}
		cli, err := startCLI(ctx, e, history.RewindTo(turn.checkpoint, next.From))
		if err != nil {
			slog.WarnContext(ctx, "cannot try a refused conversation without its last turns", "error", job.AsError(err, job.CLIError).Code)
			break
		}
		last = attempt(ctx, in, turn, cli, next)
	}
	if last.err != nil && moveFor(e, last.err) == nil {
		in.dialog.NoteUnread()
	}
	return turnResult{answer: in.end(last.exchange), last: last, keeper: in.keeper, store: in.store}
}

// attempt sends the prompt once, with notes on what the CLI's session does not know, and checks the transcript that it leaves.
func attempt(ctx context.Context, in invocation, turn readyTurn, cli readyCLI, plan history.Attempt) attemptResult {
	e := in.env
	ws := e.entry.Workspace
	prompt := withNotices(e.job.resumes.prompt(turn.prompt), ws.Notices())
	if notice := turn.checkpoint.Notice; notice != "" && !e.job.Conversation.OneShot {
		prompt = withNotices(prompt, []string{notice})
	}
	prompt = withLostWork(prompt, plan.Lost)

	transcript := ws.Transcript.Watch(cli.transcriptAtStart)
	in.store.sent.Store(&sentPrompt{
		cli:        cli.CLI,
		sessionID:  cli.SessionID(),
		attempt:    plan,
		transcript: transcript,
		tail:       transcript.Tail(),
	})
	sent := in.send(ctx, cli.CLI, prompt, func(event job.Event) {
		turn.files.Observe(event)
		transcript.Observe(event)
	})

	damage := transcript.Damage(sent.responded, func() string { return e.key.Launcher.BlameVersion(e.job.Closing, "") })
	return attemptResult{
		exchange: sent,
		origin:   cli.origin,
		damage:   damage,
		turn: history.Turn{
			Attempt:       plan,
			Model:         e.model(),
			SessionID:     sent.sessionID,
			WorkspacePath: ws.Path(),
			Responded:     sent.responded,
			Completed:     sent.err == nil,
			Refused:       sent.result.Refused && sent.err != nil,
			CalledTool:    sent.calledTool,
			Damaged:       damage != nil,
		},
	}
}
