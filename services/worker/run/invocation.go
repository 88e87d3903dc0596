package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/gitproxy"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/run/dialog"
	"github.com/agentshim/agentshim/services/worker/run/events"
	"github.com/agentshim/agentshim/services/worker/run/steps"
)

// interruptGrace is how long a CLI gets to write down an interrupted turn before it is killed.
const interruptGrace = 1500 * time.Millisecond

// invocation is the part of a job in which the agent works. It has one time limit, one span and one recording,
// however often the prompt is sent.
type invocation struct {
	env      env
	recorder *events.Recorder
	span     trace.Span
	keeper   *steps.Keeper
	store    *stepStore
	dialog   *dialog.Dialog
	// stop ends the agent's work.
	stop func(cause error)
	// close stops the clock, and waits for a step that is being saved.
	close   func()
	started time.Time
	// pid is that of the first CLI.
	pid        int
	fetchGrant gitproxy.Grant
}

// exchange is what came of giving one CLI the prompt.
type exchange struct {
	result    agent.Result
	err       error
	sessionID string
	// responded says that the model API accepted at least one request.
	responded bool
	// calledTool says that the job has announced a tool call, and ranTools that a tool may have run, announced or not.
	calledTool bool
	ranTools   bool
	// notice is for the agent's next prompt.
	notice string
	// verification lacks its tree and its changed files.
	verification *job.Verification
}

// answer is an invocation's part of the job's outcome.
type answer struct {
	output   string
	result   job.Result
	events   []job.Event
	duration time.Duration
}

// beginInvocation starts the job's clock and the saving of its steps. It returns the context that the agent works in, until close.
func beginInvocation(ctx context.Context, e env, turn readyTurn) (context.Context, invocation) {
	l := e.key.Launcher
	attributes := telemetry.AgentRequest(l.Agent.Provider, e.job.Record.Conversation, e.model())
	ctx, span := telemetry.Start(ctx, "invoke_agent "+l.Agent.Name, trace.SpanKindInternal, attributes...)
	saving, stopSaving := savingContext(ctx, e.job.Closing)
	ctx, stop := context.WithCancelCause(ctx)

	in := invocation{
		env:        e,
		store:      newStepStore(e, turn.files, turn.checkpoint),
		span:       span,
		stop:       stop,
		started:    time.Now(),
		pid:        turn.cli.PID(),
		fetchGrant: e.fetchGrant(turn.checkpoint),
	}
	from := *cmp.Or(e.job.step(), &job.Step{})
	clock := startClock(ctx, e, from.Elapsed, stop)
	mailbox := dialog.NewMailbox(e.job.Claim, e.job.Record.Inbox, e.job.Mail)
	in.keeper = steps.Start(ctx, trace.ContextWithSpan(saving, span), steps.Config{
		From:      from,
		Turn:      in.store,
		Claim:     e.job.Claim,
		Clock:     clock,
		Secrets:   l.Secrets,
		IsResult:  l.Agent.IsResult,
		Draining:  drainSignal(e.job),
		IsSteered: isSteered(l.Agent, mailbox),
		IsAlone:   e.host.IsAlone,
		Stop:      stop,
	})
	in.close = func() {
		stop(nil)
		in.keeper.End()
		stopSaving()
	}
	in.recorder = events.NewRecorder(ctx, events.Config{
		Log:            e.job.Events,
		Secrets:        l.Secrets,
		Price:          e.price(),
		MaxAnswerBytes: int(l.Settings.MaxAnswerBytes),
		RetryTime:      l.Settings.RetryTime.Duration,
		Clock:          clock,
		WaitElsewhere:  func(wait time.Duration) { in.keeper.MoveIfIdle(&steps.Move{Cause: job.Throttled, Wait: wait}) },
		Stop:           stop,
	})
	in.dialog = newDialog(in, mailbox, clock, stop)
	if r := e.job.resumes; r != nil {
		// The proxy's count becomes an event only when its CLI has ended, so a crash leaves it in the step alone.
		if unlogged := from.Usage.Excess(in.recorder.Usage()); unlogged != (job.Usage{}) {
			in.recorder.Add(job.Event{Kind: job.EventUsage, Usage: unlogged})
		}
		in.recorder.Add(r.event())
	}
	return ctx, in
}

func startClock(ctx context.Context, e env, elapsed time.Duration, stop func(cause error)) *steps.Clock {
	record := e.job.Record
	began := time.Now()
	if record.HasBegun() {
		began = record.StartedAt
	}
	return steps.StartClock(ctx, steps.ClockConfig{
		Timeout:  record.Request.Timeout,
		Elapsed:  elapsed,
		Deadline: began.Add(record.Request.Timeout + e.host.Settings.PauseTime.Duration + record.Inbox.Waited),
		IsCutOff: func() bool { return !e.job.Claim.HoldsLease() },
		Stop:     stop,
	})
}

// drainSignal returns the channel that tells a turn to move. A local client's job gets nil, since no other process has its environment.
func drainSignal(j *Job) <-chan struct{} {
	if j.Record.Request.Client.Profile != "" {
		return nil
	}
	return j.Draining
}

// send gives a CLI the prompt, and passes each event to observe. When it returns, no command of the turn's is running.
func (in invocation) send(ctx context.Context, cli *launcher.CLI, prompt job.Prompt, observe func(job.Event)) exchange {
	e := in.env
	request := e.job.Record.Request
	in.recorder.Begin(events.Source{PID: cli.PID(), Directory: e.key.Directory, Proxied: cli.IsProxied()})
	clearMountPoints := cli.WatchMountPoints()
	commands := cli.AllowCommands()
	defer func() { _, _ = commands.End(e.job.Closing) }() // This one is for a panic.
	spent := newSpending(in, cli)
	turn := agent.Turn{
		Prompt:     prompt,
		Model:      e.model(),
		Effort:     request.Effort,
		WantsUsage: e.job.Record.HasCostLimit(),
		WantsCost:  e.job.Record.HasCostLimit() && e.price() == nil,
		Emit: func(event job.Event) {
			in.recordDenials(commands)
			observe(event)
			in.keeper.Observe(event)
			in.recorder.Add(event)
			spent.observe(ctx, event)
		},
	}
	cli.SetGate(spendingGate{Gate: in.keeper, spending: spent})
	endFetching := in.allowFetching(ctx, cli)
	limitWatch := watchLimits(e, cli)
	defer func() { _ = limitWatch.End(false) }() // This one is for a panic.
	checker := newVerifier(in, cli, turn.Emit, func(run func()) {
		notes, _ := commands.End(ctx) // Without a sandbox, the command that follows fails too.
		addNotes(e, notes)
		cli.KillCommands()
		run()
		commands = cli.AllowCommands()
	})
	result, err := in.talk(ctx, limitedCLI{CLI: cli, spending: spent}, turn, checker)
	err = endLimits(e, limitWatch, err)
	endFetching()

	ranTools := in.recorder.CalledTool() || result.HiddenTools || err != nil || e.job.resumes != nil || in.keeper.HasCalls()
	interrupted := wasInterrupted(ctx, err)
	if interrupted {
		interrupt(e.job.Closing, cli)
	}
	// The commands go before the CLI, which would give its sandbox no time to clear up after them.
	notes, sandboxErr := commands.End(e.job.Closing)
	in.recordDenials(commands)
	addNotes(e, notes)
	if ranTools {
		cli.KillCommands()
	}
	// After an authentication error, a new CLI may find a new login.
	if interrupted || result.Restart || hasCode(err, job.AuthError) {
		e.entry.CloseCLI()
	}
	deleted := limitWatch.MakeRoom()
	if deleted != "" {
		e.note(deleted)
	}
	clearMountPoints(ranTools)
	in.recorder.End(cli.EndRequests())
	return exchange{
		result:       result,
		err:          cmp.Or(err, sandboxErr),
		sessionID:    cli.SessionID(),
		responded:    in.recorder.Responded() || err == nil,
		calledTool:   in.recorder.CalledTool() || e.job.resumes.hasPrompt(),
		ranTools:     ranTools,
		notice:       limitNotice(err, deleted),
		verification: checker.outcome(err),
	}
}

func (in invocation) recordDenials(commands launcher.Commands) {
	for _, denial := range commands.Denials() {
		in.recorder.Add(denial)
	}
}

// wasInterrupted reports whether a turn with that error may still be going on in the CLI. See agent.Session.
func wasInterrupted(ctx context.Context, err error) bool {
	_, reported := errors.AsType[*job.Error](err)
	return err != nil && (ctx.Err() != nil || !reported)
}

func interrupt(ctx context.Context, cli *launcher.CLI) {
	ctx, cancel := context.WithTimeout(ctx, interruptGrace)
	defer cancel()
	cli.Interrupt(ctx)
}

func hasCode(err error, code job.Code) bool {
	failure, ok := errors.AsType[*job.Error](err)
	return ok && failure.Code == code
}

// end returns the answer that the invocation's events and its last exchange add up to.
func (in invocation) end(last exchange) answer {
	duration := time.Since(in.started)
	summary := in.recorder.Finish(last.result, last.err)
	result := job.Result{
		PID:          in.pid,
		Directory:    in.env.key.Directory,
		SessionID:    last.sessionID,
		Model:        cmp.Or(last.result.Model, in.env.model()),
		Usage:        summary.Usage,
		Denied:       summary.Denied,
		Notes:        summary.Notes,
		Verification: last.verification,
	}
	in.span.SetAttributes(telemetry.AgentResponse(result.Model, result.Usage)...)
	if _, isMove := errors.AsType[*steps.Move](last.err); isMove {
		in.span.End()
	} else {
		telemetry.End(in.span, last.err)
	}
	return answer{output: summary.Output, result: result, events: in.env.job.Events.All(), duration: duration}
}

// explainTurnError returns the error that a turn ended with, and names the CLI's version if that is its likely cause.
func explainTurnError(ctx context.Context, l *launcher.Launcher, err error) error {
	err = explainFailedMove(err)
	failure := job.AsError(err, job.CLIError)
	if failure == nil || failure.Code != job.CLIError || ctx.Err() != nil {
		return err
	}
	return withBlame(failure, l.BlameVersion(ctx, ""))
}
