package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

const askHelp = `Ask one agent, or several at once. Ctrl-C stops the job.
Several agents that may edit each get a private copy of the folder. "agentshim jobs apply JOB" then takes one's changes.
What comes on stdin follows the prompt. A stdin that is silent for %v is left out, unless the prompt is missing or ends in -.
The exit code is 0 for an answer, 1 for a failed turn, 124 for a timeout, 130 for a stopped one, and 2 for any other error.`

const askExamples = `  agentshim ask codex "Why does the build fail?"
  git diff | agentshim ask claude,gemini "Review this."
  make test 2>&1 | agentshim ask claude "Why does this fail?" -
  agentshim ask claude,codex,gemini -p edit "Make the tests pass."
  agentshim ask claude --context fix "Now add a test."`

// askFlags are the flags of `ask`.
type askFlags struct {
	conversation string
	createNew    bool
	background   bool
	schemaFile   string
	repos        []string
	attachments  []string
	timeout      time.Duration
	// turn holds the flags that go to the gateway as they are.
	turn api.TurnOptions
	view view
}

func askCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "ask AGENT[,AGENT...] [PROMPT] [-]",
		Short:             "Ask one agent, or several at once",
		Long:              fmt.Sprintf(askHelp, stdinTimeout),
		Example:           askExamples,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeWords(config.BuiltInAgents()...),
	}
	var f askFlags
	f.register(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		// Read the schema before the prompt, since its file may be stdin.
		options, err := f.turnOptions()
		if err != nil {
			return err
		}
		prompt, err := promptReader{stdin: p.Stdin, maxBytes: int(s.settings.MaxBodyBytes), stderr: s.err}.read(args[1:])
		if err != nil {
			return err
		}
		agents := strings.Split(args[0], ",")
		options.IsolateEdits = len(agents) > 1 && !cmd.Flags().Changed("isolate")
		if err := f.ask(ctx, s, f.messages(agents, prompt.text, options)); err != nil {
			return err
		}
		return prompt.checkLateInput()
	})
	return cmd
}

func (f *askFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.conversation, "context", "c", "", "continue the conversation with this name, or begin one")
	flags.BoolVar(&f.createNew, "new", false, "replace the conversation in --context by a new one")
	flags.BoolVarP(&f.background, "background", "b", false, "print the job's id, and do not wait")
	flags.StringVarP((*string)(&f.turn.Permission), "permission", "p", "",
		"what the agent may do: read, edit or full (default read; edit with --context)")
	flags.StringVar(&f.schemaFile, "schema", "", "make the answer meet the JSON Schema in this file")
	flags.BoolVarP(&f.view.quiet, "quiet", "q", false, "print only the answer")
	flags.BoolVar(&f.view.stream, "stream", false, "print the agent's words as they come, even if stdout is not a terminal")
	flags.BoolVar(&f.turn.Isolate, "isolate", false, "work in a private copy of the folder (default true if several agents may edit)")
	flags.BoolVarP(&f.turn.Interactive, "interactive", "i", false, "let the agent ask you questions, and for approvals")
	addVerifyFlags(cmd, &f.turn.Checks)
	addAttachFlag(cmd, &f.attachments)
	addRunFlags(cmd, &f.turn.RunOptions, &f.repos, &f.timeout)
	f.view.addJSONFlag(cmd)
	completeFlag(cmd, "permission", "read", "edit", "full")
}

func addVerifyFlags(cmd *cobra.Command, checks *api.Checks) {
	flags := cmd.Flags()
	flags.StringVar(&checks.Verify, "verify", "", "fail unless this shell command passes once the agent has answered")
	flags.Func("verify-rounds", "give a failure of --verify back to the agent this many `times` (default 2)",
		setNumber(&checks.VerifyRounds))
}

// setNumber is for a flag whose absence differs from 0.
func setNumber(number **float64) func(string) error {
	return func(given string) error {
		parsed, err := strconv.ParseFloat(given, 64)
		*number = &parsed
		return err
	}
}

// addRunFlags adds the flags of each command that runs an agent. completeRunOptions puts the last two among the options.
func addRunFlags(cmd *cobra.Command, options *api.RunOptions, repos *[]string, timeout *time.Duration) {
	flags := cmd.Flags()
	flags.StringVarP(&options.Model, "model", "m", "", "use this model instead of the agent's default")
	flags.StringVar(&options.Effort, "effort", "", "how hard the model thinks: minimal, low, medium, high or xhigh")
	flags.StringVarP(&options.Directory, "dir", "C", "", "work in this folder")
	flags.StringVar(&options.Repo, "repo", "", "clone this git URL, and work in the clone")
	flags.StringVar(&options.Ref, "ref", "", "check out this branch, tag or commit of --repo")
	flags.StringArrayVar(repos, "repos", nil, "clone a repository into a folder, as [PATH=]URL[#REF]; repeat it for each one")
	flags.DurationVar(timeout, "timeout", 0, "stop the turn after this long, such as 10m")
	flags.StringVar(&options.RequestID, "request-id", "", "name the request, so that a rerun joins the first run's job")
	flags.StringVar(&options.OnWorkerLost, "on-worker-lost", "", "if the turn's worker crashes: continue or fail (default continue)")
	flags.StringSliceVar(&options.Fallback, "fallback", nil, "if the agent is rate limited, have these take over, as in codex,gemini")
	flags.Func("max-cost-usd", "stop the turn when it has cost this many `dollars`", setNumber(&options.MaxCostUSD))
	flags.StringVar(&options.NotifyURL, "notify-url", "", "have the server post here when the job ends or waits")
	completeFlag(cmd, "fallback", config.BuiltInAgents()...)
	completeFlag(cmd, "on-worker-lost", string(job.ContinueTurn), string(job.FailTurn))
	completeFlag(cmd, "effort", "minimal", "low", "medium", "high", "xhigh")
}

// completeRunOptions returns the options of a call that only starts its job, which the command then follows.
func completeRunOptions(options api.RunOptions, repos []string, timeout time.Duration) api.RunOptions {
	for _, given := range repos {
		options.Repos = append(options.Repos, parseRepo(given))
	}
	options.WaitS = new(0.0)
	if timeout != 0 {
		options.TimeoutS = new(timeout.Seconds())
	}
	return options
}

// parseRepo reads [PATH=]URL[#REF]. An address has a colon before any equals sign, and never has a #.
func parseRepo(given string) api.Repo {
	var repo api.Repo
	if path, rest, found := strings.Cut(given, "="); found && !strings.Contains(path, ":") {
		repo.Path = path
		given = rest
	}
	repo.URL, repo.Ref, _ = strings.Cut(given, "#")
	return repo
}

// turnOptions checks the flags, and returns the arguments that every agent gets.
func (f *askFlags) turnOptions() (api.TurnOptions, error) {
	if f.createNew && f.conversation == "" {
		return api.TurnOptions{}, errors.New("--new needs --context")
	}
	attached, err := readAttachments(f.attachments)
	if err != nil {
		return api.TurnOptions{}, err
	}
	options := f.turn
	options.Attached = attached
	options.RunOptions = completeRunOptions(options.RunOptions, f.repos, f.timeout)
	if f.schemaFile == "" {
		return options, nil
	}
	schema, err := config.ReadText(f.schemaFile)
	if err != nil {
		return api.TurnOptions{}, err
	}
	if schema == "" {
		return api.TurnOptions{}, fmt.Errorf("%s is empty: put a JSON Schema in it", f.schemaFile)
	}
	options.OutputSchema, err = json.Marshal(schema) // It goes as a string, so that the gateway can explain any mistake in it.
	return options, err
}

// messages returns one message for each agent.
func (f *askFlags) messages(agents []string, text string, options api.TurnOptions) []api.SendMessage {
	messages := make([]api.SendMessage, len(agents))
	for i, agent := range agents {
		messages[i] = api.SendMessage{
			Agent:          agent,
			Text:           text,
			ContextID:      f.conversation,
			MessageOptions: api.MessageOptions{CreateNew: f.createNew, TurnOptions: options},
		}
		if len(agents) > 1 && options.RequestID != "" {
			messages[i].RequestID += "/" + agent // One request ID can name only one job.
		}
	}
	return messages
}

// ask starts a job for each message, and shows them until they end. If one cannot be started, the others are stopped.
func (f *askFlags) ask(ctx context.Context, s *session, messages []api.SendMessage) error {
	// Catch signals before the first job exists, so that Ctrl-C leaves no job behind.
	interrupted, stopCatching := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopCatching()
	var ids []string
	for _, message := range messages {
		id, err := startJob(ctx, s, message)
		if err != nil {
			interruptJobs(ctx, s, ids)
			return err
		}
		ids = append(ids, id)
	}
	if f.background {
		return f.printHandles(s.out, messages, ids)
	}
	disarm := stopOnInterrupt(ctx, interrupted, s, stopCatching, ids)
	defer disarm()
	return f.view.watch(ctx, s, ids)
}

// stopOnInterrupt stops the jobs once a signal has ended interrupted, unless disarm is called first.
func stopOnInterrupt(ctx, interrupted context.Context, s *session, stopCatching func(), ids []string) (disarm func() bool) {
	return context.AfterFunc(interrupted, func() {
		stopCatching() // A second Ctrl-C ends this process at once.
		s.err.notef("stopping")
		interruptJobs(ctx, s, ids)
	})
}

// startJob sends a message that names a conversation with send_message, and any other with ask. It returns the job's ID.
func startJob(ctx context.Context, s *session, message api.SendMessage) (string, error) {
	if message.ContextID == "" {
		var handle api.Handle
		err := s.client.Call(ctx, "ask", api.Ask{Agent: message.Agent, Prompt: message.Text, TurnOptions: message.TurnOptions}, &handle)
		return handle.JobID, err
	}
	var turn api.Turn
	if err := s.client.Call(ctx, "send_message", message, &turn); err != nil {
		return "", err
	}
	if turn.JobID == "" {
		return "", errors.New(errorOf(turn))
	}
	return turn.JobID, nil
}

func (f *askFlags) printHandles(out *output, messages []api.SendMessage, ids []string) error {
	for i, id := range ids {
		if !f.view.asJSON {
			fmt.Fprintln(out, id)
			continue
		}
		if err := out.printJSON(api.Handle{Agent: messages[i].Agent, JobID: id, Status: api.StatusSpawned}); err != nil {
			return err
		}
	}
	return nil
}

// interruptJobs stops jobs in parallel, and warns of each that it could not stop.
func interruptJobs(ctx context.Context, s *session, ids []string) {
	var calls sync.WaitGroup
	for _, id := range ids {
		calls.Go(func() {
			args := api.KillJob{JobRef: api.JobRef{JobID: id}, Signal: "SIGINT"}
			if err := s.client.Call(ctx, "kill_job", args, new(api.JobStatus)); err != nil {
				s.err.warnf("job %s may still run: %v", id, err)
			}
		})
	}
	calls.Wait()
}
