package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/doctor"
	"github.com/agentshim/agentshim/pkg/config"
)

func doctorCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check the set-up, and say how to mend it", Args: cobra.NoArgs}
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		logging.Disable() // The Redis client logs errors that the findings also report.
		s.settings.Isolation = cmp.Or(s.settings.Isolation, config.IsolateUser)
		var result error
		for _, finding := range doctor.Examine(ctx, s.settings, s.client, p.ExamineAgent) {
			printFinding(s.out, finding)
			if finding.Problem != "" {
				result = exitFailed
			}
		}
		return result
	})
	return cmd
}

func printFinding(out *output, finding doctor.Finding) {
	text := fmt.Sprintf("%-8s %s", finding.Subject, cmp.Or(finding.Problem, finding.Found))
	for _, warning := range finding.Warnings {
		text += "\n              " + warning
	}
	switch {
	case finding.Problem != "":
		out.printLabelled(out.bad, "FAIL", text)
	case len(finding.Warnings) > 0:
		out.printLabelled(out.good, "note", text)
	default:
		out.printLabelled(out.good, "ok  ", text)
	}
}
