package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// previewChars is how much of a prompt or an activity a list shows.
const previewChars = 40

// jobsCommand lists the jobs if it is given no subcommand.
func jobsCommand(p *Program) *cobra.Command {
	cmd := listJobsCommand(p)
	cmd.Use = "jobs"
	cmd.Short = "List, follow, steer, answer and stop jobs, and apply their changes"
	cmd.AddCommand(listJobsCommand(p))
	for _, sub := range []*cobra.Command{
		showJobCommand(p),
		steerJobCommand(p),
		answerJobCommand(p),
		killJobsCommand(p),
		diffJobCommand(p),
		applyJobCommand(p),
		watchJobsCommand(p, "follow JOB...", "Show jobs from their start to their end; Ctrl-C leaves them running", &view{stream: true}),
		watchJobsCommand(p, "wait JOB...", "Wait for jobs, and print their answers", &view{quiet: true}),
	} {
		sub.ValidArgsFunction = p.completeJobs
		cmd.AddCommand(sub)
	}
	return cmd
}

func listJobsCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List jobs, newest first", Args: cobra.NoArgs}
	var query api.ListJobs
	flags := cmd.Flags()
	flags.StringVar(&query.Status, "status", "all", "list only these jobs: active, completed, failed, stopped or all")
	flags.StringVar(&query.Query, "search", "", "list only the jobs that have all of these `words`")
	flags.StringVarP(&query.ContextID, "context", "c", "", "list only this conversation's jobs")
	flags.BoolVarP(&query.AllFolders, "all-folders", "a", false, "include jobs that were started from other folders")
	flags.BoolVar(&query.AllCallers, "all-callers", false, "list all callers' jobs, with their workers and repositories (for admins)")
	flags.StringVar(&query.Caller, "caller", "", "list this caller's jobs in the same way (for admins)")
	flags.StringVar(&query.Agent, "agent", "", "list only this agent's jobs")
	limit := flags.IntP("limit", "n", 20, "list at most this many")
	asJSON := flags.Bool("json", false, "print JSON")
	completeFlag(cmd, "status", "active", "completed", "failed", "stopped", "all")
	cmd.MarkFlagsMutuallyExclusive("all-callers", "caller")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		query.Limit = new(float64(*limit))
		found, err := s.client.ListJobs(ctx, query)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(found)
		}
		jobs := make([]api.JobStatus, len(found))
		for i, encoded := range found {
			if err := json.Unmarshal(encoded, &jobs[i]); err != nil {
				return err
			}
		}
		return printJobs(s, jobs, query)
	})
	return cmd
}

func printJobs(s *session, jobs []api.JobStatus, query api.ListJobs) error {
	if len(jobs) == 0 {
		s.err.notef("No jobs here. --all-folders lists those begun from other folders.")
		return nil
	}
	heading := []string{"JOB", "AGENT", "STATUS", "BEGUN"}
	if query.ContextID != "" {
		heading = append(heading, "TURN")
	}
	forAdmin := query.AllCallers || query.Caller != ""
	if forAdmin {
		heading = append(heading, "CALLER", "WORKER", "REPOSITORY")
	}
	rows := [][]string{append(heading, "PROMPT", "NOW")}
	for _, j := range jobs {
		prompt := job.OneLine(j.PromptPreview, previewChars)
		now := job.OneLine(j.Activity+j.Error, previewChars) // A job has at most one of the two.
		row := []string{j.JobID, j.Agent, j.Status, localTime(j.SpawnedAt)}
		if query.ContextID != "" {
			row = append(row, strconv.Itoa(j.Turn))
		}
		if forAdmin {
			row = append(row, cmp.Or(j.Caller, "-"), cmp.Or(j.Worker, "-"), cmp.Or(strings.Join(j.Repos, ","), "-"))
		}
		rows = append(rows, append(row, prompt, now))
	}
	return s.out.printTable(rows)
}

func showJobCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "show JOB", Short: "Print a job's status as JSON", Args: cobra.ExactArgs(1)}
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		var status json.RawMessage
		if err := s.client.Call(ctx, "check_job_status", api.JobRef{JobID: args[0]}, &status); err != nil {
			return err
		}
		indented, err := json.MarshalIndent(status, "", "  ")
		if err != nil {
			return err
		}
		fmt.Fprintf(s.out, "%s\n", indented)
		return nil
	})
	return cmd
}

func killJobsCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "kill JOB...", Short: "Stop jobs", Args: cobra.MinimumNArgs(1)}
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, ids []string) error {
		var errs []error
		for _, id := range ids {
			var status api.JobStatus
			if err := s.client.Call(ctx, "kill_job", api.KillJob{JobRef: api.JobRef{JobID: id}}, &status); err != nil {
				errs = append(errs, err)
				continue
			}
			fmt.Fprintln(s.out, status.JobID, status.Status, status.Error)
		}
		return errors.Join(errs...)
	})
	return cmd
}

func diffJobCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "diff JOB", Short: "Print what a job changed, as a patch for `git apply`", Args: cobra.ExactArgs(1)}
	since := cmd.Flags().String("since", "turn", "turn shows this job's changes, and start shows all of its conversation's up to then")
	completeFlag(cmd, "since", "turn", "start")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		ref := api.JobRef{JobID: args[0]}
		var status api.JobStatus
		if err := s.client.Call(ctx, "check_job_status", ref, &status); err != nil {
			return err
		}
		if status.Activity != "" {
			s.err.notef("Job %s has not ended, so this is its diff up to its last step.", status.JobID)
		}
		return s.client.ReadJob(ctx, api.ReadJob{JobRef: ref, Part: "diff", Since: *since}, s.out)
	})
	return cmd
}

func watchJobsCommand(p *Program, use, short string, v *view) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.MinimumNArgs(1), RunE: p.withSession(v.watch)}
	v.addJSONFlag(cmd)
	return cmd
}

// completeJobs offers a shell the IDs of the latest jobs. On an error it offers none.
func (p *Program) completeJobs(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	s, err := p.newSession(cmd)
	if err != nil {
		return nil, directive
	}
	var jobs []api.JobStatus
	if err := s.client.Call(cmd.Context(), "list_jobs", api.ListJobs{Status: "all"}, &jobs); err != nil {
		return nil, directive
	}
	var completions []string
	for _, j := range jobs {
		description := fmt.Sprintf("%s, %s: %s", j.Agent, j.Status, job.OneLine(j.PromptPreview, previewChars))
		completions = append(completions, cobra.CompletionWithDesc(j.JobID, description))
	}
	return completions, directive
}
