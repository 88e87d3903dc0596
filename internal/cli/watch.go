package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/job"
)

// watchOptions say how jobs are shown while they run and at their end.
type watchOptions struct{ asJSON, quiet, stream bool }

func (o *watchOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print each result as a line of JSON")
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "print only the answer")
	cmd.Flags().BoolVar(&o.stream, "stream", false, "print all that the agent says as it comes, also when stdout is no terminal")
}

// outcome is a job's result.
type outcome struct {
	Agent, JobID, State, Output, RawError, Hint string
	ChangedFiles                                []string
	NextOffset                                  int
	// fields is the whole result.
	fields map[string]any
}

func (o outcome) exit() exitCode {
	switch {
	case o.State == string(job.Completed) && o.RawError == "":
		return 0
	case o.State == string(job.TimedOut):
		return exitTimeout
	case strings.HasPrefix(o.RawError, string(job.Killed)):
		return exitKilled
	}
	return exitFailed
}

// watch shows jobs until all have ended, and returns the exit code of the first that did not complete.
func (o *watchOptions) watch(ctx context.Context, s *Session, ids []string) error {
	streams := len(ids) == 1 && !o.asJSON && !o.quiet && (o.stream || s.Out.width > 0)
	outcomes := make([]outcome, len(ids))
	var group errgroup.Group
	for i, id := range ids {
		group.Go(func() (err error) {
			outcomes[i], err = (&viewer{Session: s, quiet: o.quiet || o.asJSON, streams: streams, names: len(ids) > 1}).follow(ctx, id)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var titles, texts []string
	var exit exitCode
	for _, result := range outcomes {
		titles = append(titles, result.Agent)
		texts = append(texts, result.Output)
		exit = cmp.Or(exit, result.exit())
		if o.asJSON {
			if err := s.Out.json(result.fields); err != nil {
				return err
			}
		}
	}
	switch {
	case o.asJSON, streams:
	case len(ids) > 1:
		s.Out.columns(titles, texts)
	case texts[0] != "":
		fmt.Fprintln(s.Out, strings.TrimSuffix(texts[0], "\n"))
	}
	for _, result := range outcomes {
		if result.RawError != "" {
			s.Err.line(s.Err.bad, "%s, job %s: %s", result.Agent, result.JobID, result.RawError)
		}
		if len(result.ChangedFiles) > 0 && !o.asJSON && !o.quiet {
			s.Err.line(s.Err.dim, "%s changed %s; see `agentshim jobs diff %s`", result.Agent, job.OneLine(strings.Join(result.ChangedFiles, ", "), 200), result.JobID)
		}
		if result.Hint != "" && !o.asJSON {
			s.Err.line(s.Err.dim, "%s: %s", result.Agent, result.Hint)
		}
	}
	if exit != 0 {
		return exit
	}
	return nil
}

// viewer shows one job.
type viewer struct {
	*Session
	// streams says that the agent's words are printed as they come, and names that each line names its agent.
	quiet, streams, names bool
	agent                 string
	// midLine says that stdout's last line is not ended, and said that it has had any.
	midLine, said bool
}

func (v *viewer) follow(ctx context.Context, id string) (result outcome, err error) {
	raw, err := v.Client.Follow(ctx, id, v.quiet, v.show)
	v.endLine()
	if err != nil {
		return result, err
	}
	if err := errors.Join(json.Unmarshal(raw, &result), json.Unmarshal(raw, &result.fields)); err != nil {
		return result, err
	}
	if result.NextOffset > 0 {
		var rest strings.Builder
		err = v.Client.Read(ctx, "read_job", client.Args{"job_id": id, "offset": result.NextOffset}, &rest)
		result.Output += rest.String()
		delete(result.fields, "nextOffset")
	}
	result.Agent = v.agent
	result.fields["agent"] = v.agent
	result.fields["output"] = result.Output
	if v.streams && !v.said && result.Output != "" {
		fmt.Fprintln(v.Out, result.Output)
	}
	return result, err
}

func (v *viewer) show(update client.Update) {
	v.agent = update.Job.Provider
	for _, event := range update.Events {
		switch event.Kind {
		case job.EventText:
			if v.streams {
				fmt.Fprint(v.Out, event.Text)
				v.midLine = !strings.HasSuffix(event.Text, "\n")
				v.said = true
			}
		case job.EventToolCall, job.EventDenial, job.EventRetry:
			v.endLine()
			if v.names {
				v.Err.line(v.Err.dim, "[%s] %s", v.agent, event.Activity())
			} else {
				v.Err.line(v.Err.dim, "> %s", event.Activity())
			}
		}
	}
}

func (v *viewer) endLine() {
	if v.midLine {
		fmt.Fprintln(v.Out)
		v.midLine = false
	}
}
