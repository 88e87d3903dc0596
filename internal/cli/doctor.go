package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/doctor"
	"github.com/agentshim/agentshim/pkg/config"
)

// defaultTrialTimeout lets a trial end, and say why it has failed, within the five minutes that `helm test` waits.
const defaultTrialTimeout = 4 * time.Minute

func doctorCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check the set-up, and say how to mend it", Args: cobra.NoArgs}
	var trials doctor.Trials
	cmd.Flags().StringSliceVar(&trials.Agents, "ask", nil, "also take one short, real turn with this agent; repeat it for each one")
	cmd.Flags().DurationVar(&trials.Timeout, "timeout", defaultTrialTimeout, "give up on the turns of --ask after this long")
	completeFlag(cmd, "ask", config.BuiltInAgents()...)
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		if trials.Timeout <= 0 {
			return errors.New("--timeout must be above 0, such as 2m")
		}
		// An interrupted trial stops its job.
		ctx, stopCatching := untilInterrupted(ctx)
		defer stopCatching()

		logging.Disable() // The Redis client logs errors that the findings also report.
		s.settings.Isolation = cmp.Or(s.settings.Isolation, config.IsolateUser)
		var result error
		for _, finding := range doctor.Examine(ctx, s.settings, s.client, p.ExamineAgent, trials) {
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
