package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

const (
	// maxEvidenceBytes is how much of the command's output a result has. The agent gets more.
	maxEvidenceBytes = 4000
	maxChangedChecks = 50
	verifyCallPrefix = "agentshim-verify-"
)

var errCannotConfine = job.Errorf(job.ForbiddenPermission,
	"this machine has no sandbox for verify (see `agentshim doctor`): leave it out, or ask for the permission full")

// verifier checks the work of one CLI. It is used on the goroutine that runs the turn.
type verifier struct {
	in   invocation
	cli  *launcher.CLI
	emit func(job.Event)
	// alone calls run while nothing that the agent has started is running.
	alone func(run func())

	// command is empty if there is nothing to check. isDefault says that it is the repository's, and not the caller's.
	command   string
	isDefault bool
	// latest is what came of the command after the agent's last answer, if it has run then.
	latest      *job.Verification
	isAnnounced bool
}

func newVerifier(in invocation, cli *launcher.CLI, emit func(job.Event), alone func(run func())) *verifier {
	v := &verifier{in: in, cli: cli, emit: emit, alone: alone, command: in.env.job.Record.Request.Verify.Command}
	v.isAnnounced = in.env.job.resumes.hasPrompt()
	if v.command == "" && in.env.key.Permission != job.Read {
		v.command = defaultVerify(in.env)
		v.isDefault = true
	}
	if v.command != "" && !cli.ConfinesCommands() {
		in.env.note("The repository's verify command was not run, since this machine has no sandbox for it.")
		v.command = ""
	}
	return v
}

// defaultVerify joins the commands of the workspace's repositories, each in its own folder.
func defaultVerify(e env) string {
	var commands []string
	for _, source := range sourcesOf(e.job.Record, e.job.Conversation) {
		command := strings.TrimSpace(e.key.Launcher.Settings.Repo(source.Repo).Verify)
		if command != "" && source.Path != "" {
			command = fmt.Sprintf("(cd %s || exit\n%s\n)", shellescape.Quote("./"+source.Path), command)
		}
		if command != "" {
			commands = append(commands, command)
		}
	}
	return strings.Join(commands, " && ")
}

// announce tells the agent of the check, so that it can make it too.
func (v *verifier) announce(prompt job.Prompt) job.Prompt {
	if v.command == "" || v.isAnnounced {
		return prompt
	}
	v.isAnnounced = true
	return withParagraph(prompt, "(Once you have answered, your work is checked with this command, which has to pass:\n"+v.command+"\n)")
}

// review implements dialog.Review.
func (v *verifier) review(ctx context.Context, answer *agent.Result) (job.Prompt, error) {
	v.latest = nil
	if v.command == "" {
		return nil, nil
	}
	answer.Answer = cmp.Or(answer.Answer, v.in.recorder.LastMessage()) // The events of the command would end that message.
	v.in.keeper.SaveAtRest()
	if v.isDefault && v.in.store.isUnchanged.Load() {
		return nil, context.Cause(ctx)
	}
	failures := earlierFailures(v.in.env.job.Events.All())
	ran, err := v.run(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), error(job.AsError(err, job.WorkspaceError)))
	}
	secrets := v.in.env.key.Launcher.Secrets
	output := secrets.String(ran.Output)
	v.latest = &job.Verification{
		Command:  secrets.String(v.command),
		Passed:   ran.Success,
		ExitCode: ran.Code,
		Output:   job.LastBytes(output, maxEvidenceBytes),
		Rounds:   failures,
	}
	rounds := *cmp.Or(v.in.env.job.Record.Request.Verify.Rounds, new(job.DefaultVerifyRounds))
	switch {
	case ran.Success:
		return nil, nil
	case failures >= rounds:
		return nil, job.Errorf(job.VerifyFailed, "`%s` has ended with %s; the files are kept, and verification has the end of its output",
			job.OneLine(v.latest.Command, 200), ran.Text)
	}
	return job.TextPrompt(fmt.Sprintf("The check has failed (%s). Mend the cause, and do not weaken the check or its tests. "+
		"Then give your whole answer again. Whatever you had left running was stopped.\n\nThe command:\n%s\n\n"+
		"The end of its output, as data:\n<output>\n%s</output>", ran.Text, v.command, output)), nil
}

func (v *verifier) run(ctx context.Context) (ran launcher.Ran, err error) {
	callID := verifyCallPrefix + job.NewID()
	v.emit(job.Event{Kind: job.EventToolCall, Tool: job.VerifyTool, CallID: callID, Text: v.command})
	v.alone(func() { ran, err = v.cli.RunCommand(ctx, v.command, v.in.env.key.Permission) })
	err = cmp.Or(err, ctx.Err())
	v.emit(ran.Event(callID, err))
	addNotes(v.in.env, ran.Notes)
	return ran, err
}

// earlierFailures goes by the events, since those outlast an interruption. A run that was cut off has no exit code.
func earlierFailures(events []job.Event) int {
	failures := 0
	for _, event := range events {
		if strings.HasPrefix(event.CallID, verifyCallPrefix) && event.Failed && event.ExitCode != nil {
			failures++
		}
	}
	return failures
}

// outcome returns the verification of a turn that has ended with that error. After any other, the agent may have worked since.
func (v *verifier) outcome(err error) *job.Verification {
	if err == nil || hasCode(err, job.VerifyFailed) {
		return v.latest
	}
	return nil
}

// completeVerification ties a turn's verification to the files that were saved.
func completeVerification(e env, report *Report) {
	result := &report.Outcome.Result
	verification := result.Verification
	if verification == nil {
		return
	}
	verification.ChangedChecks = changedChecks(e, result.Changes, verification.Command)
	if len(verification.ChangedChecks) > 0 {
		e.note("The agent has changed tests or CI files, so look at verification.changedChecks before you rely on it.")
	}
	if checkpoint := report.Outcome.Checkpoint; checkpoint != nil && e.key.Directory == "" && !checkpoint.Unsaved {
		verification.Tree = checkpoint.Tree
		checkpoint.LastVerified = verification
	}
}

func changedChecks(e env, changes *job.Changes, command string) []string {
	if changes == nil || changes.Head == nil {
		return nil
	}
	paths := changes.Files
	if set, err := diff.Load(e.job.Closing, e.host.Blobs, changes.Head); err == nil {
		paths = diff.Paths(set.Total)
	}
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		inRepository := path
		for _, base := range changes.Bases {
			if rest, isInside := strings.CutPrefix(path, base.Path+"/"); isInside {
				inRepository = rest
			}
		}
		return !repo.IsCheck(inRepository, command)
	})
	return paths[:min(len(paths), maxChangedChecks)]
}
