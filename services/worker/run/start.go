package run

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/run/history"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// origin is how a job came by its CLI. The values appear in metrics and spans.
type origin string

const (
	warm  origin = "warm"
	spare origin = "spare"
	cold  origin = "cold"
)

// readyCLI is a CLI that can take the job's prompt.
type readyCLI struct {
	*launcher.CLI
	origin origin
	// transcriptAtStart is the transcript that a cold CLI was given, if any.
	transcriptAtStart workspace.FileSizes
}

// ensureCLI returns the entry's CLI if that serves the job, and otherwise starts one from the checkpoint.
func ensureCLI(ctx context.Context, e env, checkpoint job.Checkpoint) (readyCLI, error) {
	switch {
	case !e.entry.Serves(e.key):
		return startCLI(ctx, e, checkpoint)
	case isBlank(e.job.Conversation):
		return readyCLI{CLI: e.entry.CLI, origin: spare}, nil
	}
	return readyCLI{CLI: e.entry.CLI, origin: warm}, nil
}

// startCLI replaces the entry's CLI with one that goes on from the checkpoint.
func startCLI(ctx context.Context, e env, from job.Checkpoint) (_ readyCLI, err error) {
	ctx, span := telemetry.Start(ctx, "start "+e.key.Launcher.Agent.Name, trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	e.entry.CloseCLI()
	transcript := e.entry.Workspace.Transcript
	if from.History.Rewound {
		if err := transcript.Restore(ctx, from.Transcript); err != nil {
			return readyCLI{}, err
		}
	}
	e.host.Pool.TrimToFit()
	atStart := transcript.Sizes()
	err = e.host.Pool.StartCLI(ctx, e.entry, e.key, history.Session(from))
	if errors.Is(err, agent.ErrNoSession) && !from.Answered {
		e.note("The earlier messages of this conversation, for which the agent finished no answer and ran no tool, " +
			"could not be loaded: it does not know them.")
		atStart = nil
		err = e.host.Pool.StartCLI(ctx, e.entry, e.key, job.SavedSession{})
	}
	if err == nil {
		return readyCLI{CLI: e.entry.CLI, origin: cold, transcriptAtStart: atStart}, nil
	}
	if from.SessionID == "" {
		return readyCLI{}, err
	}
	if e.entry.Revision != "" {
		// The CLI may have changed the transcript as it failed, so the next turn restores the stored one.
		e.entry.Dir.SaveRevision(e.entry.Revision)
		e.entry.Revision = ""
	}
	return readyCLI{}, explainResumeError(ctx, e.key.Launcher, err, from.History.CLIVersion)
}

// explainResumeError adds the remedy to the error of a CLI that could not resume a transcript.
// writer is the version of the CLI that wrote the transcript.
func explainResumeError(ctx context.Context, l *launcher.Launcher, err error, writer string) error {
	failure := job.AsError(err, job.CLIError)
	if errors.Is(err, agent.ErrNoSession) {
		failure = job.Errorf(job.SessionLost,
			"%v. What is stored of it is untouched, so you can mend the cause and send again, or use another context_id", err)
	}
	if ctx.Err() != nil || failure.Code != job.SessionLost && failure.Code != job.CLIError {
		return err
	}
	return withBlame(failure, l.BlameVersion(ctx, writer))
}

// withBlame adds a likely cause to an error. It does not use job.Errorf, which would cut that off a long detail.
func withBlame(failure *job.Error, blame string) *job.Error {
	return &job.Error{Code: failure.Code, Detail: failure.Detail + blame}
}

// begin ends a job's preparation. It fixes the conversation's workspace, and marks the job as running, after which another
// worker could only go on from its last step. A warm job was begun by its claim.
func begin(ctx context.Context, e env, cli readyCLI) error {
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("agentshim.start", string(cli.origin)))
	if e.job.Record.State == job.Running {
		return nil
	}
	conversation := e.job.Conversation
	label := workspace.Label{StoreID: e.host.StoreID, Conversation: conversation.Address}
	if err := e.entry.Dir.SetLabel(label); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	place := job.Workspace{
		Folder:    e.entry.Dir.Name,
		Directory: e.key.Directory,
		Origin:    e.key.Origin,
		Subfolder: e.key.Subfolder,
		Source:    cmp.Or(conversation.Workspace.Source, e.job.Record.Request.Source),
	}
	place.Pinned = place.UserFolder() != "" && !bool(e.host.Settings.WorkdirShared)
	if place.Source.Repo == "" {
		place.Sources = sourcesOf(e.job.Record, conversation)
	}
	if err := e.job.Claim.Begin(ctx, place); err != nil {
		return job.AsError(err, job.StoreError)
	}
	return nil
}

// checkStillOurs is the last step before the prompt is sent. It waits while the lease has lapsed,
// and fails if the job has been stopped.
func checkStillOurs(ctx context.Context, j *Job) error {
	_ = j.Claim.AwaitLease(ctx) // It fails only with the cause below.
	return context.Cause(ctx)
}

// checkLimitsEnforceable refuses a job if this CLI could not confine its verify command, or keep to its limit in dollars.
func checkLimitsEnforceable(e env, cli *launcher.CLI) error {
	if e.job.Record.Request.Verify.Command != "" && !cli.ConfinesCommands() {
		return errCannotConfine
	}
	return checkCostIsKnown(e, cli)
}
