package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/config"
)

type askOptions struct {
	watchOptions
	context, model, effort, permission, directory, repo, ref, requestID string
	schemaFile, schema                                                  string
	createNew, background                                               bool
	timeout                                                             time.Duration
}

func askCommand(p *Program) *cobra.Command {
	var o askOptions
	cmd := &cobra.Command{
		Use: "ask AGENT[,AGENT...] [PROMPT] [-]", Short: "Ask one agent, or several at once", Args: cobra.MinimumNArgs(1),
		Long: "Ask one agent, or several at once. Ctrl-C stops the job.\n" +
			"What comes on stdin follows the prompt. A stdin that is silent for " + inputPatience.String() +
			" is left out, unless the prompt is missing or ends in -.\n" +
			"The exit code is 0 for an answer, 1 for a failed turn, 124 for a timeout, 130 for a stopped one, and 2 for any other error.",
		Example: "  agentshim ask codex \"Why does the build fail?\"\n" +
			"  git diff | agentshim ask claude,gemini \"Review this.\"\n" +
			"  make test 2>&1 | agentshim ask claude \"Why does this fail?\" -\n" +
			"  agentshim ask claude --context fix \"Now add a test.\"",
		ValidArgsFunction: completeWords(config.BuiltInAgents()...),
	}
	cmd.RunE = p.run(func(ctx context.Context, s *Session, args []string) error {
		// Once and first, since it may be a pipe, or stdin itself.
		if err := o.readSchema(); err != nil {
			return err
		}
		prompt, err := readPrompt(cmd.InOrStdin(), args[1:], s)
		if err != nil {
			return err
		}
		if err := o.ask(ctx, s, strings.Split(args[0], ","), prompt.text); err != nil {
			return err
		}
		return prompt.checkLateInput()
	})
	flags := cmd.Flags()
	flags.StringVarP(&o.context, "context", "c", "", "the conversation to go on with, or a name for a new one")
	flags.BoolVar(&o.createNew, "new", false, "replace that conversation by a new one")
	flags.BoolVarP(&o.background, "background", "b", false, "print the job's id, and do not wait")
	flags.StringVarP(&o.model, "model", "m", "", "the model")
	flags.StringVar(&o.effort, "effort", "", "minimal, low, medium, high or xhigh")
	flags.StringVarP(&o.permission, "permission", "p", "", "read, edit or full (default read; edit with --context)")
	flags.StringVarP(&o.directory, "dir", "C", "", "the folder to work in")
	flags.StringVar(&o.repo, "repo", "", "a git URL to clone and work in")
	flags.StringVar(&o.ref, "ref", "", "its branch, tag or commit")
	flags.StringVar(&o.schemaFile, "schema", "", "a file with a JSON Schema that the answer has to meet")
	flags.DurationVar(&o.timeout, "timeout", 0, "stop the turn after this long, such as 10m")
	flags.StringVar(&o.requestID, "request-id", "", "makes a rerun join the first run's job")
	o.addFlags(cmd)
	completeFlag(cmd, "permission", "read", "edit", "full")
	completeFlag(cmd, "effort", "minimal", "low", "medium", "high", "xhigh")
	return cmd
}

func (o *askOptions) readSchema() (err error) {
	if o.schemaFile == "" {
		return nil
	}
	o.schema, err = config.ReadText(o.schemaFile)
	if err == nil && o.schema == "" {
		return fmt.Errorf("%s is empty: put a JSON Schema in it", o.schemaFile)
	}
	return err
}

func (o *askOptions) ask(ctx context.Context, s *Session, agents []string, prompt string) error {
	if o.createNew && o.context == "" {
		return errors.New("--new needs --context")
	}
	// From before the first job exists, so that Ctrl-C leaves none behind.
	interrupted, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	var ids []string
	for _, agent := range agents {
		id, err := o.start(ctx, s, agent, prompt, len(agents) > 1)
		if err != nil {
			killAll(ctx, s, ids)
			return err
		}
		ids = append(ids, id)
	}
	if o.background {
		return o.printHandles(s, agents, ids)
	}
	defer context.AfterFunc(interrupted, func() {
		release() // a second Ctrl-C ends this process at once
		s.Err.line(s.Err.dim, "stopping")
		killAll(ctx, s, ids)
	})()
	return o.watch(ctx, s, ids)
}

func (o *askOptions) start(ctx context.Context, s *Session, agent, prompt string, several bool) (jobID string, err error) {
	args := withoutEmpty(client.Args{
		"model": o.model, "reasoning_effort": o.effort, "permission": o.permission, "working_directory": o.directory, "timeout_s": o.timeout.Seconds(),
		"context_id": o.context, "create_new": o.createNew, "request_id": o.requestID, "repo": o.repo, "ref": o.ref,
		"output_schema": o.schema,
	})
	if several && o.requestID != "" {
		args["request_id"] = o.requestID + "/" + agent
	}
	tool := "ask"
	promptName := "prompt"
	if o.context != "" {
		tool = "send_message"
		promptName = "text"
	}
	args["agent"] = agent
	args[promptName] = prompt
	args["wait_s"] = 0
	var started struct{ JobID, RawError string }
	if err = s.Client.Call(ctx, tool, args, &started); err == nil && started.JobID == "" {
		err = errors.New(started.RawError)
	}
	return started.JobID, err
}

func (o *askOptions) printHandles(s *Session, agents, ids []string) error {
	for i, id := range ids {
		if !o.asJSON {
			fmt.Fprintln(s.Out, id)
		} else if err := s.Out.json(map[string]string{"provider": agents[i], "jobId": id, "status": "spawned"}); err != nil {
			return err
		}
	}
	return nil
}

func killAll(ctx context.Context, s *Session, ids []string) {
	var kills sync.WaitGroup
	defer kills.Wait()
	for _, id := range ids {
		kills.Go(func() {
			if err := s.Client.Call(ctx, "kill_job", client.Args{"job_id": id, "signal": "SIGINT"}, new(any)); err != nil {
				s.Err.line(s.Err.bad, "job %s may still run: %v", id, err)
			}
		})
	}
}

func withoutEmpty(args client.Args) client.Args {
	maps.DeleteFunc(args, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	return args
}
