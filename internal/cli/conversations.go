package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

// sessionsCommand is about conversations, which the tools call sessions. It lists them if it is given no subcommand.
func sessionsCommand(p *Program) *cobra.Command {
	cmd := listConversationsCommand(p)
	cmd.Use = "sessions"
	cmd.Short = "List, export and reset conversations"
	cmd.AddCommand(listConversationsCommand(p), resetConversationCommand(p), exportConversationCommand(p))
	return cmd
}

func addAgentFilter(cmd *cobra.Command) *string {
	agent := cmd.Flags().String("agent", "", "look only at this agent's conversations")
	completeFlag(cmd, "agent", config.BuiltInAgents()...)
	return agent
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
