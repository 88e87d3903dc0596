package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/doctor"
	"github.com/agentshim/agentshim/pkg/config"
)

func stdioCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use: "stdio [AGENT]", Short: "Serve MCP on stdin and stdout; with AGENT, only that one's job tools",
		Args: cobra.MaximumNArgs(1), ValidArgs: config.BuiltInAgents(),
	}
	defaults := map[string]*int{
		"wait_s":    cmd.Flags().Int("wait-s", 0, "return a job's id after this many seconds, while it goes on"),
		"max_chars": cmd.Flags().Int("max-chars", 0, "the longest answer in one reply"),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := p.newSession(cmd)
		if err != nil {
			return err
		}
		query := url.Values{"agent": args}
		for name, value := range defaults {
			if cmd.Flags().Changed(strings.ReplaceAll(name, "_", "-")) {
				query.Set(name, strconv.Itoa(*value))
			}
		}
		return client.NewBridge(s.Client, query, p.Stdout).Run(cmd.Context(), p.Stdin, int(s.Settings.MaxBodyBytes))
	}
	addSettingFlags(cmd, permissionFlag)
	return cmd
}

func doctorCommand(p *Program) *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check the set-up, and say how to mend it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (failure error) {
			s, err := p.newSession(cmd)
			if err != nil {
				return err
			}
			logging.Disable()
			s.Settings.Isolation = cmp.Or(s.Settings.Isolation, config.IsolateUser)
			for _, f := range doctor.Examine(cmd.Context(), s.Settings, s.Client, p.ExamineAgent) {
				word := "ok  "
				if f.Problem != "" {
					word = "FAIL"
					failure = exitFailed
				} else if len(f.Warnings) > 0 {
					word = "note"
				}
				lines := append([]string{fmt.Sprintf("%-8s %s", f.Subject, cmp.Or(f.Problem, f.Found))}, f.Warnings...)
				s.Out.Mark(f.Problem == "", word, strings.Join(lines, "\n"+strings.Repeat(" ", 14)))
			}
			return failure
		},
	}
}
