package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
)

func usageCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show turns, tokens and cost by day, caller and agent",
		Long:  "Show turns, tokens and cost by day (UTC), caller and agent. An admin sees all callers. Only Claude Code reports a cost.",
		Args:  cobra.NoArgs,
	}
	days := cmd.Flags().Int("days", 30, "go back this many days, up to 400")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		used, err := s.client.Usage(ctx, *days)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(used)
		}
		return s.out.printTable(usageTable(used))
	})
	return cmd
}

// usageTable returns the heading, the rows and their total.
func usageTable(used []api.UsageRow) [][]string {
	table := [][]string{{"DAY", "CALLER", "AGENT", "TURNS", "FAILED", "INPUT", "OF IT CACHED", "OUTPUT", "USD"}}
	total := api.UsageRow{Day: "total"}
	for _, row := range used {
		table = append(table, usageCells(row))
		total.Add(row.Usage)
		total.Turns += row.Turns
		total.Failed += row.Failed
	}
	return append(table, usageCells(total))
}

func usageCells(row api.UsageRow) []string {
	cells := []string{row.Day, row.Caller, row.Agent}
	for _, count := range []int64{row.Turns, row.Failed, row.InputTokens, row.CachedTokens, row.OutputTokens} {
		cells = append(cells, fmt.Sprint(count))
	}
	if row.CostUSD == 0 {
		return append(cells, "-")
	}
	return append(cells, fmt.Sprintf("%.2f", row.CostUSD))
}
