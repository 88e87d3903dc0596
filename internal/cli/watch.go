package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// view says how jobs are shown while they run and when they end.
type view struct {
	// asJSON prints each result as a line of JSON, and no progress.
	asJSON bool
	// quiet prints the answers, and no progress.
	quiet bool
	// stream prints an agent's words as they come even if stdout is not a terminal.
	stream bool
}

func (v *view) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print each result as a line of JSON")
}

func (v *view) showsProgress() bool { return !v.asJSON && !v.quiet }

// watch shows jobs until all have ended. Its error is the exit code of the first job that did not complete.
func (v *view) watch(ctx context.Context, s *session, ids []string) error {
	streams := len(ids) == 1 && v.showsProgress() && (v.stream || s.out.isTerminal)
	results := make([]client.Result, len(ids))
	var group errgroup.Group
	for i, id := range ids {
		progress := &progressPrinter{stdout: s.out, stderr: s.err, streamsText: streams, namesAgent: len(ids) > 1}
		group.Go(func() error {
			var err error
			results[i], err = v.follow(ctx, s, id, progress)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if !streams {
		if err := v.printAnswers(s.out, results); err != nil {
			return err
		}
	}
	for _, result := range results {
		v.printNotes(s.err, result.Turn)
	}
	for _, result := range results {
		if code := exitCodeOf(result.Turn); code != exitOK {
			return code
		}
	}
	return nil
}

// follow waits for one job, and returns its result with the whole of its answer.
func (v *view) follow(ctx context.Context, s *session, id string, progress *progressPrinter) (client.Result, error) {
	from := api.NoEvents
	if v.showsProgress() {
		from = 0
	}
	inputs := &inputWatcher{session: s}
	result, err := s.client.Follow(ctx, id, from, func(update api.JobUpdate) {
		progress.printUpdate(update)
		inputs.update(ctx, update.Job)
	})
	inputs.close()
	progress.endLine()
	if err != nil {
		return client.Result{}, err
	}
	if result.NextOffset > 0 {
		args := api.ReadJob{JobRef: api.JobRef{JobID: id}, TextRange: api.TextRange{Offset: float64(result.NextOffset)}}
		var rest strings.Builder
		if err := s.client.ReadJob(ctx, args, &rest); err != nil {
			return client.Result{}, err
		}
		result.Output += rest.String()
	}
	progress.printUnstreamedAnswer(result.Output)
	return result, nil
}

func (v *view) printAnswers(out *output, results []client.Result) error {
	switch {
	case v.asJSON:
		for _, result := range results {
			if err := printResultAsJSON(out, result); err != nil {
				return err
			}
		}
	case len(results) > 1:
		var columns []column
		for _, result := range results {
			columns = append(columns, column{title: result.Agent, text: result.Output})
		}
		out.printColumns(columns)
	case results[0].Output != "":
		fmt.Fprintln(out, strings.TrimSuffix(results[0].Output, "\n"))
	}
	return nil
}

// printResultAsJSON prints every field that the gateway sent, with the agent and the whole answer.
func printResultAsJSON(out *output, result client.Result) error {
	decoder := json.NewDecoder(bytes.NewReader(result.Raw))
	decoder.UseNumber() // A float64 would round the large numbers in a structured answer.
	var fields map[string]any
	if err := decoder.Decode(&fields); err != nil {
		return err
	}
	fields["agent"] = result.Agent
	fields["output"] = result.Output
	delete(fields, "nextOffset")
	return out.printJSON(fields)
}

// printNotes prints what the user should know about a turn besides its answer.
func (v *view) printNotes(stderr *output, turn api.Turn) {
	if problem := errorOf(turn); problem != "" {
		stderr.warnf("%s, job %s: %s", turn.Agent, turn.JobID, problem)
	}
	if verified := turn.Verification; verified != nil && !v.asJSON {
		printVerification(stderr, turn.Agent, verified)
	}
	if len(turn.ChangedFiles) > 0 && v.showsProgress() {
		files := job.OneLine(strings.Join(turn.ChangedFiles, ", "), 200)
		stderr.notef("%s changed %s; see `agentshim jobs diff %s`", turn.Agent, files, turn.JobID)
	}
	if len(turn.ChangedFiles) > 0 && turn.CopyOf != "" && !v.asJSON {
		stderr.notef("%s worked in a copy of %s; take its changes with `agentshim jobs apply %s`", turn.Agent, turn.CopyOf, turn.JobID)
	}
	if turn.Resumed > 0 && v.showsProgress() {
		stderr.notef("%s, job %s: interruptions that the turn went on after: %d", turn.Agent, turn.JobID, turn.Resumed)
	}
	if turn.Hint != "" && !v.asJSON {
		stderr.notef("%s: %s", turn.Agent, turn.Hint)
	}
}

func printVerification(stderr *output, agent string, verified *job.Verification) {
	if verified.Passed {
		stderr.notef("%s: `%s` has passed", agent, job.OneLine(verified.Command, 100))
	} else {
		fmt.Fprintln(stderr, strings.TrimSpace(verified.Output))
	}
	if len(verified.ChangedChecks) > 0 {
		stderr.notef("%s changed these tests or CI files: %s", agent, job.OneLine(strings.Join(verified.ChangedChecks, ", "), 400))
	}
}

// errorOf returns a turn's error, or "" if it has none.
func errorOf(turn api.Turn) string {
	if turn.RawError == nil {
		return ""
	}
	return *turn.RawError
}

func exitCodeOf(turn api.Turn) exitCode {
	switch {
	case turn.State == string(job.Completed) && errorOf(turn) == "":
		return exitOK
	case turn.State == string(job.TimedOut):
		return exitTimeout
	case strings.HasPrefix(errorOf(turn), string(job.Killed)):
		return exitKilled
	default:
		return exitFailed
	}
}

// progressPrinter shows one running job: its activities on stderr, and if it streams, the agent's words on stdout.
type progressPrinter struct {
	stdout *output
	stderr *output
	// streamsText makes it print the agent's words as they come.
	streamsText bool
	// namesAgent makes it put the agent before each activity, for when several run at once.
	namesAgent bool

	hasPrintedText bool
	isMidLine      bool
}

func (p *progressPrinter) printUpdate(update api.JobUpdate) {
	for _, event := range update.Events {
		switch event.Kind {
		case job.EventText:
			p.printText(event.Text)
		case job.EventToolCall, job.EventDenial, job.EventRetry:
			p.printActivity(update.Job.Agent, event.Activity())
		case job.EventResumed:
			p.printActivity(update.Job.Agent, "resumed: "+event.Text)
		case job.EventMessage:
			p.printActivity(update.Job.Agent, "you: "+event.Text)
		}
	}
	if update.Job.Input != nil {
		p.endLine()
	}
}

func (p *progressPrinter) printText(text string) {
	if p.streamsText {
		fmt.Fprint(p.stdout, text)
		p.hasPrintedText = true
		p.isMidLine = !strings.HasSuffix(text, "\n")
	}
}

func (p *progressPrinter) printActivity(agent, activity string) {
	p.endLine()
	if p.namesAgent {
		p.stderr.notef("[%s] %s", agent, activity)
	} else {
		p.stderr.notef("> %s", activity)
	}
}

// printUnstreamedAnswer prints an answer that should have been streamed, but came in no event.
func (p *progressPrinter) printUnstreamedAnswer(answer string) {
	if p.streamsText && !p.hasPrintedText && answer != "" {
		fmt.Fprintln(p.stdout, answer)
	}
}

func (p *progressPrinter) endLine() {
	if p.isMidLine {
		fmt.Fprintln(p.stdout)
		p.isMidLine = false
	}
}
