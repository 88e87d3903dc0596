package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

const bestOfHelp = `Have several agents attempt one task, each in a copy of its own, and print the best answer. Ctrl-C stops them all.
Those that pass --verify rank first. The --judge decides among them, or else the smaller diff. The exit code is as for ask.`

// bestOfFlags are the flags of `best-of`.
type bestOfFlags struct {
	call        api.BestOf
	repos       []string
	attachments []string
	timeout     time.Duration
	view        view
}

func bestOfCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "best-of AGENT,AGENT... [PROMPT] [-]",
		Short:             "Have several agents attempt one task, and take the best",
		Long:              bestOfHelp,
		Example:           `  agentshim best-of claude,codex,gemini --verify "make test" "Fix the race in the cache."`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeWords(config.BuiltInAgents()...),
	}
	var f bestOfFlags
	flags := cmd.Flags()
	flags.StringVar(&f.call.Judge, "judge", "", "have this agent decide among those that pass")
	flags.StringVarP((*string)(&f.call.Permission), "permission", "p", "", "what the agents may do: read, edit or full (default edit)")
	flags.BoolVarP(&f.view.quiet, "quiet", "q", false, "print only the answer")
	addVerifyFlags(cmd, &f.call.Checks)
	addAttachFlag(cmd, &f.attachments)
	addRunFlags(cmd, &f.call.RunOptions, &f.repos, &f.timeout)
	_ = flags.MarkHidden("fallback") // best_of refuses it. This fails only for an unknown flag.
	f.view.addJSONFlag(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) (err error) {
		call := f.call
		if call.Attached, err = readAttachments(f.attachments); err != nil {
			return err
		}
		prompt, err := s.prompts.read(args[1:])
		if err != nil {
			return err
		}
		call.Agents = strings.Split(args[0], ",")
		call.Text = prompt.text
		call.RunOptions = completeRunOptions(call.RunOptions, f.repos, f.timeout)
		if err := f.run(ctx, s, call); err != nil {
			return err
		}
		return prompt.checkLateInput()
	})
	return cmd
}

func (f *bestOfFlags) run(ctx context.Context, s *session, call api.BestOf) error {
	arm, release := stopOnInterrupt(ctx, s)
	defer release()
	var result api.BestOfResult
	if err := s.client.Call(ctx, "best_of", call, &result); err != nil {
		return err
	}
	arm(result.JobID)

	var following errgroup.Group
	for _, attempt := range result.Attempts {
		following.Go(func() error {
			_, err := f.view.follow(ctx, s, attempt.JobID, &progressPrinter{stdout: s.out, stderr: s.err, namesAgent: true})
			return err
		})
	}
	whole, err := s.client.Follow(ctx, result.JobID, api.NoEvents, func(api.JobUpdate) {})
	if err := cmp.Or(err, following.Wait()); err != nil {
		return err
	}
	if err := s.client.Call(ctx, "wait_for_job", api.JobRef{JobID: result.JobID}, &result); err != nil {
		return err
	}
	if err := f.print(s, result); err != nil {
		return err
	}
	if code := exitCodeOf(whole.Turn); code != exitOK {
		return code
	}
	return nil
}

func (f *bestOfFlags) print(s *session, result api.BestOfResult) error {
	if f.view.asJSON {
		return s.out.printJSON(result)
	}
	for _, attempt := range result.Attempts {
		s.err.notef("%s, job %s, context %s: %s", attempt.Agent, attempt.JobID, attempt.ContextID, cmp.Or(errorOf(attempt), attempt.State))
	}
	s.err.printHint(strings.TrimSpace(result.Reason + " " + result.Hint))
	if result.Winner == nil {
		s.err.warnf("%s", *cmp.Or(result.RawError, new("the winner's conversation was reset")))
		return nil
	}
	fmt.Fprintln(s.out, strings.TrimSuffix(result.Winner.Output, "\n"))
	winner := *result.Winner
	winner.Hint = "" // It is worded for a model.
	f.view.printNotes(s.err, winner)
	return nil
}
