package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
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
		prompt, err := s.prompts.read(args[1:])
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
	arm, release := stopOnInterrupt(ctx, s)
	defer release()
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
	arm(ids...)
	return f.view.watch(ctx, s, ids)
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
