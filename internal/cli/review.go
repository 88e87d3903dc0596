package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

const reviewHelp = `Have an agent review changes: by default, the uncommitted ones in this folder. Ctrl-C stops the job.
The exit code is 0 for a review, whatever it has found, and otherwise as for ask.`

const reviewExamples = `  agentshim review codex
  agentshim review claude --base main "Look only at the locking."
  agentshim review codex --context fix --context-agent claude`

// reviewFlags are the flags of `review`.
type reviewFlags struct {
	review  api.Review
	repos   []string
	timeout time.Duration
	view    view
}

// findings is the answer of a review.
type findings struct {
	Summary  string `json:"summary"`
	Findings []struct {
		Severity string `json:"severity"`
		File     string `json:"file"`
		Line     int    `json:"line"`
		Title    string `json:"title"`
		Detail   string `json:"detail"`
	} `json:"findings"`
}

func reviewCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "review AGENT [INSTRUCTIONS]",
		Short:             "Have an agent review changes",
		Long:              reviewHelp,
		Example:           reviewExamples,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeWords(config.BuiltInAgents()...),
	}
	var f reviewFlags
	f.register(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		review := f.review
		review.Agent = args[0]
		review.Instructions = strings.Join(args[1:], " ")
		review.RunOptions = completeRunOptions(review.RunOptions, f.repos, f.timeout)
		return f.run(ctx, s, review)
	})
	return cmd
}

func (f *reviewFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.review.Base, "base", "", "review all since HEAD left this branch, tag or commit")
	flags.StringVarP(&f.review.ForkFrom, "context", "c", "", "review all that this conversation has changed")
	flags.StringVar(&f.review.ForkAgent, "context-agent", "", "the agent of that conversation, if it is not the reviewer")
	flags.BoolVarP(&f.view.quiet, "quiet", "q", false, "print only the review")
	addRunFlags(cmd, &f.review.RunOptions, &f.repos, &f.timeout)
	f.view.addJSONFlag(cmd)
	completeFlag(cmd, "context-agent", config.BuiltInAgents()...)
}

func (f *reviewFlags) run(ctx context.Context, s *session, review api.Review) error {
	arm, release := stopOnInterrupt(ctx, s)
	defer release()
	var handle api.Handle // A review that has ended already has a jobId too.
	if err := s.client.Call(ctx, "review", review, &handle); err != nil {
		return err
	}
	arm(handle.JobID)
	result, err := f.view.follow(ctx, s, handle.JobID, &progressPrinter{stdout: s.out, stderr: s.err})
	if err != nil {
		return err
	}
	defer f.view.printNotes(s.err, result.Turn)
	if code := exitCodeOf(result.Turn); code != exitOK {
		return code
	}
	return f.print(s.out, result)
}

// print prints what the review tool returns, or the same for a person to read.
func (f *reviewFlags) print(out *output, result client.Result) error {
	if f.view.asJSON {
		review := api.ReviewResult{JobID: result.JobID, Hint: result.Hint}
		if err := json.Unmarshal([]byte(result.Output), &review); err != nil {
			return err
		}
		return out.printJSON(review)
	}
	var review findings
	if err := json.Unmarshal([]byte(result.Output), &review); err != nil {
		return err
	}
	fmt.Fprintln(out, review.Summary)
	for _, finding := range review.Findings {
		place := finding.File
		if finding.Line > 0 {
			place += fmt.Sprint(":", finding.Line)
		}
		fmt.Fprintf(out, "\n%s: %s: %s\n  %s\n", place, finding.Severity, finding.Title, strings.ReplaceAll(finding.Detail, "\n", "\n  "))
	}
	return nil
}
