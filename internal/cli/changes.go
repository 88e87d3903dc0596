package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
)

// This file has the commands that take an agent's changes somewhere: to the user's folder, or to a branch.

const applyHelp = `Apply the changes of a job that ran with --isolate to the folder that it had a copy of.
For a turn, those are all its conversation's changes up to then. Your own later edits are merged. A conflict changes nothing.
--reverse undoes the job's own turn there, also for a job that worked in the folder itself.`

func applyJobCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply JOB",
		Short: "Apply an isolated job's changes to your folder, or undo a job",
		Long:  applyHelp,
		Args:  cobra.ExactArgs(1),
	}
	reverse := cmd.Flags().BoolP("reverse", "R", false, "undo the job's turn")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		var applied api.ApplyResult
		raw, err := callToEnd(ctx, s, "apply_changes", api.ApplyChanges{JobRef: api.JobRef{JobID: args[0]}, Reverse: *reverse}, &applied)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(raw)
		}
		for _, name := range applied.ChangedFiles {
			fmt.Fprintln(s.out, name)
		}
		if len(applied.ChangedFiles) > 0 {
			s.err.notef("These paths were changed in %s.", applied.Directory)
		}
		s.err.printHint(applied.Hint)
		return nil
	})
	return cmd
}

func pushCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "push CONTEXT BRANCH",
		Short:   "Push a conversation's changes to a branch of its repository",
		Example: `  agentshim push fix tests -m "Make the tests pass"`,
		Args:    cobra.ExactArgs(2),
	}
	var push api.PushBranch
	agent := addAgentFilter(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&push.Message, "message", "m", "", "use this commit message")
	flags.BoolVar(&push.KeepCommits, "keep-commits", false, "push the agent's own commits, instead of one commit")
	flags.StringVar(&push.Repo, "repo", "", "of several repositories, push the one with this address or path")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		push.ConversationRef = api.ConversationRef{ContextID: args[0], Agent: *agent}
		push.Branch = args[1]
		var pushed api.PushResult
		raw, err := callToEnd(ctx, s, "push_branch", push, &pushed)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(raw)
		}
		fmt.Fprintln(s.out, strings.TrimSpace(pushed.Branch+" "+pushed.Commit+" "+pushed.Path))
		s.err.printHint(pushed.Hint)
		return nil
	})
	return cmd
}

func pullRequestCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pr CONTEXT BRANCH",
		Short:   "Push a conversation's changes, and open or update their pull request",
		Example: `  agentshim pr fix tests --title "Make the tests pass" --follow`,
		Args:    cobra.ExactArgs(2),
	}
	var pull api.OpenPullRequest
	agent := addAgentFilter(cmd)
	flags := cmd.Flags()
	flags.StringVar(&pull.Title, "title", "", "use this title and commit message")
	flags.StringVar(&pull.Body, "body", "", "describe the change, in Markdown")
	flags.StringVar(&pull.Base, "base", "", "target this branch, instead of the cloned one")
	flags.StringVar(&pull.Repo, "repo", "", "of several repositories, push the one with this address or path")
	flags.BoolVar(&pull.Draft, "draft", false, "make it a draft, as unverified work always is")
	follow := flags.Bool("follow", false, "have the agent mend failed checks and conflicts, and act on reviews")
	maxCost := flags.Float64("max-cost-usd", 0, "limit what following costs in all")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		pull.ConversationRef = api.ConversationRef{ContextID: args[0], Agent: *agent}
		pull.Branch = args[1]
		if flags.Changed("follow") {
			pull.Follow = follow
		}
		if flags.Changed("max-cost-usd") {
			pull.MaxCostUSD = maxCost
		}
		var opened api.PushResult
		raw, err := callToEnd(ctx, s, "open_pull_request", pull, &opened)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(raw)
		}
		fmt.Fprintln(s.out, opened.URL)
		s.err.printHint(opened.Hint)
		return nil
	})
	return cmd
}

// callToEnd calls a tool whose job has JSON for its answer, and follows that job if the call returns before its end, as when
// the gateway stops. It returns the JSON too, with the fields that a newer gateway adds.
func callToEnd(ctx context.Context, s *session, tool string, args, result any) (json.RawMessage, error) {
	var raw json.RawMessage
	if err := s.client.Call(ctx, tool, args, &raw); err != nil {
		return nil, err
	}
	var handle api.Handle
	if json.Unmarshal(raw, &handle) == nil && handle.Status != "" {
		v := &view{quiet: true}
		ended, err := v.follow(ctx, s, handle.JobID, &progressPrinter{stdout: s.out, stderr: s.err})
		if err != nil {
			return nil, err
		}
		if code := exitCodeOf(ended.Turn); code != exitOK {
			v.printNotes(s.err, ended.Turn)
			return nil, code
		}
		raw = json.RawMessage(ended.Output)
	}
	return raw, json.Unmarshal(raw, result)
}
