package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// interruptGrace is how long a CLI gets to write down an interrupted turn before it is killed.
const interruptGrace = 1500 * time.Millisecond

// exchange is what came of giving a CLI the prompt.
type exchange struct {
	agent.Result
	attempt
	sessionID string
	err       error
	// responded says that the model API accepted at least one request.
	responded bool
	// ranTools says that a tool may have run.
	ranTools bool
	// damage, if set, says why the transcript on disk must not be stored.
	damage *job.Error
}

// refusedAtOnce reports whether the API refused the first request, so that the prompt has had no effect.
func (e exchange) refusedAtOnce() bool { return e.Refused && !e.responded }

// converse sends the prompt. When it returns, nothing that the turn started is running.
func (t *turn) converse(ctx, closing context.Context, prompt string) exchange {
	w := t.worker
	request := t.claim.Job.Request
	ctx, span := telemetry.Start(ctx, "invoke_agent "+w.about.Name, trace.SpanKindInternal,
		telemetry.AgentRequest(w.about.Provider, t.claim.Job.Conversation, t.model())...)
	ctx, cancel := context.WithTimeoutCause(ctx, request.Timeout, &job.Error{Code: job.Timeout})
	defer cancel()

	began := time.Now()
	record := newRecorder(ctx, t)
	cli := t.resident.cli
	attempts := t.attempts(prompt)
	last := t.send(ctx, closing, prompt, attempts[0], record)
	for _, next := range attempts[1:] {
		if !t.mayTryAgain(last) {
			break
		}
		if err := t.resumeFrom(ctx, next.from); err != nil {
			slog.WarnContext(ctx, "cannot try a refused conversation without its last turns", "error", job.AsError(err, job.CLIError).Code)
			break
		}
		last = t.send(ctx, closing, prompt, next, record)
	}
	t.measured.InCLI = time.Since(began)

	output, result := record.finish(last.Result, last.err == nil)
	result.Model = cmp.Or(last.Model, t.model())
	result.SessionID = last.sessionID
	result.PID = cli.PID()
	result.Directory = t.key.Directory
	t.outcome.Output = output
	t.outcome.Result = result
	t.outcome.Events = t.journal.all()
	span.SetAttributes(telemetry.AgentResponse(result.Model, result.Usage)...)
	telemetry.End(span, last.err)
	return last
}

// model is the one that the turn asks for, or "" for the CLI's default.
func (t *turn) model() string {
	return cmp.Or(t.claim.Job.Request.Model, t.key.Launcher.Settings.ForAgent(t.worker.about.Name, "MODEL"))
}

// send gives the resident's CLI the prompt, and afterwards ends whatever that has started.
func (t *turn) send(ctx, closing context.Context, prompt string, way attempt, record *recorder) exchange {
	cli := t.resident.cli
	t.journal.begin(cli.PID(), t.key.Directory)
	clearMountPoints := cli.WatchMountPoints(cli.MountPoints)
	transcript := t.watchTranscript()
	record.begin(cli.IsProxied())
	emit := func(event job.Event) {
		transcript.onEvent(event)
		record.add(event)
	}

	e := exchange{attempt: way}
	withNotes := withLostWork(t.withMissingFolders(prompt), way.lost)
	e.Result, e.err = t.ask(ctx, agent.Turn{Prompt: job.TextPrompt(withNotes), Model: t.model(), Effort: t.claim.Job.Request.Effort, Emit: emit}, record)
	e.Refused = e.Refused && e.err != nil
	e.ranTools = t.calledTool.Load() || e.HiddenTools || e.err != nil
	t.quiesce(ctx, closing, e)
	clearMountPoints(e.ranTools)
	record.settleUsage(cli.EndRequests())
	e.responded = record.responded || e.err == nil
	e.damage = transcript.damage(closing, e.responded)
	e.sessionID = cli.ID()
	return e
}

// quiesce ends the turn's commands, and the CLI too if that cannot take another turn.
func (t *turn) quiesce(ctx, closing context.Context, e exchange) {
	cli := t.resident.cli
	failure, reported := errors.AsType[*job.Error](e.err)
	interrupted := e.err != nil && (ctx.Err() != nil || !reported)
	if interrupted {
		grace, cancel := context.WithTimeout(closing, interruptGrace)
		cli.Interrupt(grace)
		cancel()
	}
	if e.ranTools {
		cli.KillStrays(t.worker.about.Helpers) // first, since a CLI that is ending gives its sandbox no time to clear up
	}
	mayFindNewLogin := reported && failure.Code == job.AuthError
	if interrupted || mayFindNewLogin || e.Restart {
		t.resident.close()
	}
}
