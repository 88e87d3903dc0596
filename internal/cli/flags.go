package cli

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// This file has the flags that several commands share.

func addAgentFilter(cmd *cobra.Command) *string {
	agent := cmd.Flags().String("agent", "", "look only at this agent's conversations")
	completeFlag(cmd, "agent", config.BuiltInAgents()...)
	return agent
}

func addVerifyFlags(cmd *cobra.Command, checks *api.Checks) {
	flags := cmd.Flags()
	flags.StringVar(&checks.Verify, "verify", "", "fail unless this shell command passes once the agent has answered")
	flags.Func("verify-rounds", "give a failure of --verify back to the agent this many `times` (default 2)",
		setNumber(&checks.VerifyRounds))
}

// setNumber is for a flag whose absence differs from 0.
func setNumber(number **float64) func(string) error {
	return func(given string) error {
		parsed, err := strconv.ParseFloat(given, 64)
		*number = &parsed
		return err
	}
}

// addRunFlags adds the flags of each command that runs an agent. completeRunOptions puts the last two among the options.
func addRunFlags(cmd *cobra.Command, options *api.RunOptions, repos *[]string, timeout *time.Duration) {
	flags := cmd.Flags()
	flags.StringVarP(&options.Model, "model", "m", "", "use this model instead of the agent's default")
	flags.StringVar(&options.Effort, "effort", "", "how hard the model thinks: minimal, low, medium, high or xhigh")
	flags.StringVarP(&options.Directory, "dir", "C", "", "work in this folder")
	flags.StringVar(&options.Repo, "repo", "", "clone this git URL, and work in the clone")
	flags.StringVar(&options.Ref, "ref", "", "check out this branch, tag or commit of --repo")
	flags.StringArrayVar(repos, "repos", nil, "clone a repository into a folder, as [PATH=]URL[#REF]; repeat it for each one")
	flags.DurationVar(timeout, "timeout", 0, "stop the turn after this long, such as 10m")
	flags.StringVar(&options.RequestID, "request-id", "", "name the request, so that a rerun joins the first run's job")
	flags.StringVar(&options.OnWorkerLost, "on-worker-lost", "", "if the turn's worker crashes: continue or fail (default continue)")
	flags.StringSliceVar(&options.Fallback, "fallback", nil, "if the agent is rate limited, have these take over, as in codex,gemini")
	flags.Func("max-cost-usd", "stop the turn when it has cost this many `dollars`", setNumber(&options.MaxCostUSD))
	flags.StringVar(&options.NotifyURL, "notify-url", "", "have the server post here when the job ends or waits")
	completeFlag(cmd, "fallback", config.BuiltInAgents()...)
	completeFlag(cmd, "on-worker-lost", string(job.ContinueTurn), string(job.FailTurn))
	completeFlag(cmd, "effort", "minimal", "low", "medium", "high", "xhigh")
}

// completeRunOptions returns the options of a call that only starts its job, which the command then follows.
func completeRunOptions(options api.RunOptions, repos []string, timeout time.Duration) api.RunOptions {
	for _, given := range repos {
		options.Repos = append(options.Repos, parseRepo(given))
	}
	options.WaitS = new(0.0)
	if timeout != 0 {
		options.TimeoutS = new(timeout.Seconds())
	}
	return options
}

// parseRepo reads [PATH=]URL[#REF]. An address has a colon before any equals sign, and never has a #.
func parseRepo(given string) api.Repo {
	var repo api.Repo
	if path, rest, found := strings.Cut(given, "="); found && !strings.Contains(path, ":") {
		repo.Path = path
		given = rest
	}
	repo.URL, repo.Ref, _ = strings.Cut(given, "#")
	return repo
}
