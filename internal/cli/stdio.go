package cli

import (
	"context"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/config"
)

func stdioCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:       "stdio [AGENT]",
		Short:     "Serve MCP on stdin and stdout; with AGENT, serve only that agent's job tools",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: config.BuiltInAgents(),
	}
	waitS := cmd.Flags().Int("wait-s", 0, "return a job's id after this many seconds, while the job goes on")
	maxChars := cmd.Flags().Int("max-chars", 0, "return at most this many characters of an answer in one reply")
	addSettingFlags(cmd, permissionFlag)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		query := url.Values{"agent": args}
		if cmd.Flags().Changed("wait-s") {
			query.Set("wait_s", strconv.Itoa(*waitS))
		}
		if cmd.Flags().Changed("max-chars") {
			query.Set("max_chars", strconv.Itoa(*maxChars))
		}
		return client.NewBridge(s.client, query, p.Stdout).Run(ctx, p.Stdin, int(s.settings.MaxBodyBytes))
	})
	return cmd
}
