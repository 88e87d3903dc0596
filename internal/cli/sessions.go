package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/config"
)

func sessionsCommand(p *Program) *cobra.Command {
	cmd := listSessionsCommand(p, "sessions")
	cmd.Short = "List and reset conversations"
	reset := &cobra.Command{Use: "reset CONTEXT", Short: "Stop a conversation's jobs, and delete it with its private workspace", Args: cobra.ExactArgs(1)}
	agent := addAgentFilter(reset)
	reset.RunE = p.run(func(ctx context.Context, s *Session, args []string) error {
		var result struct{ Removed bool }
		if err := s.Client.Call(ctx, "reset_session", client.Args{"context_id": args[0], "agent": *agent}, &result); err != nil {
			return err
		}
		if !result.Removed {
			return fmt.Errorf("there is no conversation %q: see `agentshim sessions`", args[0])
		}
		fmt.Fprintf(s.Out, "%q was reset\n", args[0])
		return nil
	})
	cmd.AddCommand(listSessionsCommand(p, "list"), reset, exportCommand(p))
	return cmd
}

func exportCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use: "export CONTEXT", Short: "Write a conversation's workspace and transcript to stdout, as .tar.gz", Args: cobra.ExactArgs(1),
		Example: "  agentshim sessions export fix >fix.tar.gz",
	}
	agent := addAgentFilter(cmd)
	cmd.RunE = p.run(func(ctx context.Context, s *Session, args []string) error {
		if s.Out.width > 0 {
			return errors.New("an archive is not for a terminal: add >FILE.tar.gz")
		}
		return s.Client.Download(ctx, "/api/export?"+url.Values{"context_id": args, "agent": {*agent}}.Encode(), s.Out)
	})
	return cmd
}

func addAgentFilter(cmd *cobra.Command) *string {
	agent := cmd.Flags().String("agent", "", "only this agent's")
	completeFlag(cmd, "agent", config.BuiltInAgents()...)
	return agent
}

func listSessionsCommand(p *Program, name string) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: "List conversations, newest first", Args: cobra.NoArgs}
	agent := addAgentFilter(cmd)
	limit := cmd.Flags().IntP("limit", "n", 50, "how many, up to 1000")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = p.run(func(ctx context.Context, s *Session, _ []string) error {
		var page struct{ Sessions json.RawMessage }
		if err := s.Client.Call(ctx, "list_sessions", client.Args{"agent": *agent, "limit": *limit}, &page); err != nil {
			return err
		}
		if *asJSON {
			return s.Out.json(page.Sessions)
		}
		var sessions []struct {
			ContextID, Agent, UpdatedAt string
			Turns                       int
		}
		if err := json.Unmarshal(page.Sessions, &sessions); err != nil || len(sessions) == 0 {
			s.Err.line(s.Err.dim, "No conversations. `agentshim ask AGENT --context NAME PROMPT` begins one.")
			return err
		}
		rows := [][]string{{"CONTEXT", "AGENT", "TURNS", "LAST USED"}}
		for _, c := range sessions {
			rows = append(rows, []string{c.ContextID, c.Agent, strconv.Itoa(c.Turns), localTime(c.UpdatedAt)})
		}
		return s.Out.table(rows)
	})
	return cmd
}
