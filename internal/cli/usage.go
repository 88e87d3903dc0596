package cli

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/usage"
)

func usageCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use: "usage", Short: "Show turns, tokens and cost by day, caller and agent", Args: cobra.NoArgs,
		Long: "Show turns, tokens and cost by day (UTC), caller and agent. An admin sees all callers. Only Claude Code reports a cost.",
	}
	days := cmd.Flags().Int("days", 30, "how many, up to 400")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = p.run(func(ctx context.Context, s *Session, _ []string) error {
		var used []usage.Row
		if err := s.Client.Fetch(ctx, http.MethodGet, fmt.Sprint("/api/usage?days=", *days), nil, &used); err != nil {
			return err
		}
		if *asJSON {
			return s.Out.json(used)
		}
		total := usage.Row{Day: "total"}
		for _, row := range used {
			total.Add(row.Usage)
			total.Turns = total.Turns + row.Turns
			total.Failed = total.Failed + row.Failed
		}
		rows := [][]string{{"DAY", "CALLER", "AGENT", "TURNS", "FAILED", "INPUT", "OF IT CACHED", "OUTPUT", "USD"}}
		for _, row := range append(used, total) {
			cost := "-"
			if row.CostUSD > 0 {
				cost = fmt.Sprintf("%.2f", row.CostUSD)
			}
			counts := strings.Fields(fmt.Sprint(row.Turns, row.Failed, row.InputTokens, row.CachedTokens, row.OutputTokens))
			rows = append(rows, slices.Concat([]string{row.Day, row.Caller, row.Agent}, counts, []string{cost}))
		}
		return s.Out.table(rows)
	})
	return cmd
}
