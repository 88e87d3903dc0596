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
	"github.com/agentshim/agentshim/pkg/config"
)

// sessionsCommand is about conversations, which the tools call sessions. It lists them if it is given no subcommand.
func sessionsCommand(p *Program) *cobra.Command {
	cmd := listConversationsCommand(p)
	cmd.Use = "sessions"
	cmd.Short = "List, read, fork, rewind and reset conversations, and move them to an agent's own CLI and back"
	cmd.AddCommand(
		exportConversationCommand(p),
		forkConversationCommand(p),
		importSessionCommand(p),
		listConversationsCommand(p),
		openConversationCommand(p),
		readFileCommand(p),
		resetConversationCommand(p),
		rewindConversationCommand(p),
	)
	return cmd
}

func listConversationsCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List conversations, newest first", Args: cobra.NoArgs}
	agent := addAgentFilter(cmd)
	limit := cmd.Flags().IntP("limit", "n", 50, "list at most this many, up to 1000")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		query := api.ListSessions{Agent: *agent, ListLimit: api.ListLimit{Limit: new(float64(*limit))}}
		var page struct {
			Sessions json.RawMessage `json:"sessions"` // Unlike api.SessionList, this keeps the fields that a newer gateway adds.
		}
		if err := s.client.Call(ctx, "list_sessions", query, &page); err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(page.Sessions)
		}
		var conversations []api.Session
		if err := json.Unmarshal(page.Sessions, &conversations); err != nil {
			return err
		}
		return printConversations(s, conversations)
	})
	return cmd
}

func printConversations(s *session, conversations []api.Session) error {
	if len(conversations) == 0 {
		s.err.notef("No conversations. `agentshim ask AGENT --context NAME PROMPT` begins one.")
		return nil
	}
	rows := [][]string{{"CONTEXT", "AGENT", "TURNS", "LAST USED"}}
	for _, c := range conversations {
		rows = append(rows, []string{c.ContextID, c.Agent, strconv.Itoa(c.Turns), localTime(c.UpdatedAt)})
	}
	return s.out.printTable(rows)
}

func resetConversationCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset CONTEXT",
		Short: "Stop a conversation's jobs, and delete it with its private workspace",
		Args:  cobra.ExactArgs(1),
	}
	agent := addAgentFilter(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		conversation := api.ConversationRef{ContextID: args[0], Agent: *agent}
		var result api.ResetResult
		if err := s.client.Call(ctx, "reset_session", api.ResetSession{ConversationRef: conversation}, &result); err != nil {
			return err
		}
		if !result.Removed {
			return fmt.Errorf("there is no conversation %q: see `agentshim sessions`", conversation.ContextID)
		}
		fmt.Fprintf(s.out, "%q was reset\n", conversation.ContextID)
		return nil
	})
	return cmd
}

func rewindConversationCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rewind CONTEXT TURN",
		Short:   "Put a conversation and its private workspace back to after one of its last 20 turns",
		Example: "  agentshim jobs --context fix\n  agentshim sessions rewind fix 2",
		Args:    cobra.ExactArgs(2),
	}
	agent := addAgentFilter(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		turn, err := strconv.Atoi(args[1])
		if err != nil {
			return fmt.Errorf("%q is not a turn's number: see `agentshim jobs --context %s`", args[1], args[0])
		}
		rewind := api.RewindSession{ConversationRef: api.ConversationRef{ContextID: args[0], Agent: *agent}, Turn: float64(turn)}
		var result api.RewindResult
		if err := s.client.Call(ctx, "rewind_session", rewind, &result); err != nil {
			return err
		}
		fmt.Fprintf(s.out, "%q goes on from turn %d\n", result.ContextID, result.Turn)
		if !result.FilesRewound {
			s.err.notef("The files in your folder are as they were. `agentshim jobs apply --reverse JOB` undoes a turn there.")
		}
		return nil
	})
	return cmd
}

func exportConversationCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export CONTEXT",
		Short:   "Write a conversation's workspace and transcript to stdout, as .tar.gz",
		Example: "  agentshim sessions export fix >fix.tar.gz",
		Args:    cobra.ExactArgs(1),
	}
	agent := addAgentFilter(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		if s.out.isTerminal {
			return errors.New("an archive is not for a terminal: add >FILE.tar.gz")
		}
		return s.client.Export(ctx, api.ConversationRef{ContextID: args[0], Agent: *agent}, s.out)
	})
	return cmd
}

func readFileCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "read CONTEXT [PATH]",
		Short:   "Print a file of a conversation's workspace, or list a folder",
		Example: "  agentshim sessions read fix\n  agentshim sessions read fix docs/plot.png >plot.png",
		Args:    cobra.RangeArgs(1, 2),
	}
	agent := addAgentFilter(cmd)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		read := api.ReadFile{ConversationRef: api.ConversationRef{ContextID: args[0], Agent: *agent}, Path: "."}
		if len(args) == 2 {
			read.Path = args[1]
		}
		return s.client.ReadFile(ctx, read, s.out, func() error {
			if s.out.isTerminal {
				return fmt.Errorf("%s is no text, and so not for a terminal: add >FILE", read.Path)
			}
			return nil
		})
	})
	return cmd
}

const forkHelp = `Begin a conversation as a copy of another, as that stood after its last turn or after --turn, and send it a first message.
The same agent gets the history and the files. Another agent gets the files, and with --history an account of the conversation.
The prompt, the output and the exit code are as for ` + "`agentshim ask`."

const forkExamples = `  agentshim sessions fork fix other-way "Try it without the cache."
  agentshim sessions fork fix docs --to gemini "Document the change."`

// forkFlags are those of `ask` that make sense for a fork, which has its name and its workspace already.
var forkFlags = []string{
	"new", "background", "model", "effort", "permission", "schema", "timeout", "request-id", "on-worker-lost", "fallback",
	"verify", "verify-rounds", "max-cost-usd", "notify-url", "quiet", "stream", "json",
}

func forkConversationCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fork CONTEXT NEW-CONTEXT [PROMPT] [-]",
		Short:   "Begin a conversation as a copy of another",
		Long:    forkHelp,
		Example: forkExamples,
		Args:    cobra.MinimumNArgs(2),
	}
	agent := addAgentFilter(cmd)
	to := cmd.Flags().String("to", "", "give the copy to this agent, or to each of several, as in codex,gemini (default the same one)")
	completeFlag(cmd, "to", config.BuiltInAgents()...)
	history := cmd.Flags().Bool("history", false, "give another agent an account of the conversation too")
	turn := cmd.Flags().Int("turn", 0, "copy the conversation as it was after this turn (default the last)")
	var f askFlags
	var ask cobra.Command
	f.register(&ask)
	for _, name := range forkFlags {
		cmd.Flags().AddFlag(ask.Flags().Lookup(name))
	}
	cmd.Flag("new").Usage = "replace a conversation that has the new name"
	cmd.Flag("permission").Usage = "what the agent may do: read, edit or full (default edit)"
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		if args[1] == "" {
			return errors.New("give the new conversation a name")
		}
		f.conversation = args[1]
		options, err := f.turnOptions()
		if err != nil {
			return err
		}
		source, err := s.client.Conversation(ctx, api.ConversationRef{ContextID: args[0], Agent: *agent})
		if err != nil {
			return err
		}
		prompt, err := s.prompts.read(args[2:])
		if err != nil {
			return err
		}
		messages := f.messages(strings.Split(cmp.Or(*to, source.Agent), ","), prompt.text, options)
		fork := api.Fork{ForkFrom: source.ContextID, ForkAgent: source.Agent, ForkHistory: *history}
		if cmd.Flags().Changed("turn") {
			fork.ForkTurn = new(float64(*turn))
		}
		for i := range messages {
			messages[i].Fork = fork
		}
		if err := f.ask(ctx, s, messages); err != nil {
			return err
		}
		return prompt.checkLateInput()
	})
	return cmd
}
