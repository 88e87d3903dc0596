package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/job"
)

type jobStatus struct {
	JobID, Provider, Status, SpawnedAt, PromptPreview, Activity, Error string
}

func jobsCommand(p *Program) *cobra.Command {
	cmd := listJobsCommand(p, "jobs")
	cmd.Short = "List, follow and stop jobs"
	show := &cobra.Command{
		Use: "show JOB", Short: "Print a job's status as JSON", Args: cobra.ExactArgs(1),
		RunE: p.run(func(ctx context.Context, s *Session, args []string) error {
			var status json.RawMessage
			if err := s.Client.Call(ctx, "check_job_status", client.Args{"job_id": args[0]}, &status); err != nil {
				return err
			}
			indented, err := json.MarshalIndent(status, "", "  ")
			fmt.Fprintf(s.Out, "%s\n", indented)
			return err
		}),
	}
	kill := &cobra.Command{
		Use: "kill JOB...", Short: "Stop jobs", Args: cobra.MinimumNArgs(1),
		RunE: p.run(func(ctx context.Context, s *Session, ids []string) (failures error) {
			for _, id := range ids {
				var status jobStatus
				if err := s.Client.Call(ctx, "kill_job", client.Args{"job_id": id}, &status); err != nil {
					failures = errors.Join(failures, err)
				} else {
					fmt.Fprintln(s.Out, status.JobID, status.Status, status.Error)
				}
			}
			return failures
		}),
	}
	for _, sub := range []*cobra.Command{
		show, kill, diffCommand(p),
		watchCommand(p, "follow JOB...", "Show jobs from their start to their end; Ctrl-C leaves them running", watchOptions{stream: true}),
		watchCommand(p, "wait JOB...", "Wait for jobs, and print their answers", watchOptions{quiet: true}),
	} {
		sub.ValidArgsFunction = p.completeJobs
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(listJobsCommand(p, "list"))
	return cmd
}

func diffCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "diff JOB", Short: "Print what a job changed, as a patch for `git apply`", Args: cobra.ExactArgs(1)}
	since := cmd.Flags().String("since", "turn", "turn, or start for all that its conversation had changed by then")
	completeFlag(cmd, "since", "turn", "start")
	cmd.RunE = p.run(func(ctx context.Context, s *Session, args []string) error {
		var status jobStatus
		if err := s.Client.Call(ctx, "check_job_status", client.Args{"job_id": args[0]}, &status); err != nil {
			return err
		}
		if status.Activity != "" {
			return fmt.Errorf("the job has not ended: run `agentshim jobs wait %s` first", status.JobID)
		}
		return s.Client.Read(ctx, "read_job", client.Args{"job_id": args[0], "part": "diff", "since": *since}, s.Out)
	})
	return cmd
}

func watchCommand(p *Program, use, short string, o watchOptions) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.MinimumNArgs(1), RunE: p.run(o.watch)}
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print each result as a line of JSON")
	return cmd
}

func listJobsCommand(p *Program, name string) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: "List jobs, newest first", Args: cobra.NoArgs}
	flags := cmd.Flags()
	filter := flags.String("status", "all", "active, completed, failed or all")
	limit := flags.IntP("limit", "n", 20, "how many, up to 1000")
	contextID := flags.StringP("context", "c", "", "only those of this conversation")
	allFolders := flags.BoolP("all-folders", "a", false, "also those begun from other folders")
	allCallers := flags.Bool("all-callers", false, "also other callers' (for admins)")
	asJSON := flags.Bool("json", false, "print JSON")
	completeFlag(cmd, "status", "active", "completed", "failed", "all")
	cmd.RunE = p.run(func(ctx context.Context, s *Session, _ []string) error {
		var raw json.RawMessage
		args := client.Args{"status_filter": *filter, "limit": *limit, "context_id": *contextID, "all_folders": *allFolders, "all_callers": *allCallers}
		if err := s.Client.Call(ctx, "list_jobs", args, &raw); err != nil {
			return err
		}
		if *asJSON {
			return s.Out.json(raw)
		}
		var jobs []jobStatus
		if err := json.Unmarshal(raw, &jobs); err != nil || len(jobs) == 0 {
			s.Err.line(s.Err.dim, "No jobs here. --all-folders lists those begun from other folders.")
			return err
		}
		rows := [][]string{{"JOB", "AGENT", "STATUS", "BEGUN", "PROMPT", "NOW"}}
		for _, j := range jobs {
			rows = append(rows, []string{j.JobID, j.Provider, j.Status, localTime(j.SpawnedAt), job.OneLine(j.PromptPreview, 40), job.OneLine(j.Activity+j.Error, 40)})
		}
		return s.Out.table(rows)
	})
	return cmd
}

func (p *Program) completeJobs(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	var jobs []jobStatus
	if s, err := p.newSession(cmd); err == nil && s.Client.Call(cmd.Context(), "list_jobs", client.Args{"status_filter": "all"}, &jobs) == nil {
		for _, j := range jobs {
			ids = append(ids, cobra.CompletionWithDesc(j.JobID, j.Provider+", "+j.Status+": "+job.OneLine(j.PromptPreview, 40)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
