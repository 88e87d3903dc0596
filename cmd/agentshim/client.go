package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/cli"
	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/doctor"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// openSession leads to the gateway at SHIM_URL, or else to the local engine.
func openSession(cmd *cobra.Command) (*cli.Session, error) {
	settings, err := loadSettings(cmd, nil)
	if err != nil {
		return nil, err
	}
	s := &cli.Session{
		Settings: settings, Env: launcher.Relevant(settings, worker.Adapters(settings)),
		Out: cli.NewOutput(cmd.OutOrStdout()), Err: cli.NewOutput(cmd.ErrOrStderr()),
	}
	if settings.URL != "" {
		s.Client = &client.Client{URL: settings.URL, HTTP: http.DefaultClient, Token: client.TokenFor(settings)}
		return s, nil
	}
	folder, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("%w: change to a folder that exists", err)
	}
	environment, err := json.Marshal(settings.WithAbsolutePaths(s.Env))
	s.Client = &client.Client{URL: "http://localhost", HTTP: &http.Client{Transport: &engine.Transport{
		Settings: settings, Version: version(),
		Origin: engine.Origin{Folder: config.RealPath(folder), Environment: environment, Turn: settings.Env[job.TurnVariable]},
	}}}
	return s, err
}

func stdioCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "stdio [AGENT]", Short: "Serve MCP on stdin and stdout; with AGENT, only that one's job tools",
		Args: cobra.MaximumNArgs(1), ValidArgs: config.BuiltInAgents(),
	}
	defaults := map[string]*int{
		"wait_s":    cmd.Flags().Int("wait-s", 0, "return a job's id after this many seconds, while it goes on"),
		"max_chars": cmd.Flags().Int("max-chars", 0, "the longest answer in one reply"),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := openSession(cmd)
		if err != nil {
			return err
		}
		query := url.Values{"agent": args}
		for name, value := range defaults {
			if cmd.Flags().Changed(strings.ReplaceAll(name, "_", "-")) {
				query.Set(name, strconv.Itoa(*value))
			}
		}
		bridge := client.Bridge{Client: s.Client, Query: query, MaxLine: int(s.Settings.MaxBodyBytes), Out: cmd.OutOrStdout()}
		return bridge.Run(cmd.Context(), cmd.InOrStdin())
	}
	return addSettingFlags(cmd, "permission")
}

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check the set-up, and say how to mend it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (failure error) {
			s, err := openSession(cmd)
			if err != nil {
				return err
			}
			logging.Disable()
			s.Settings.Isolation = cmp.Or(s.Settings.Isolation, config.IsolateUser)
			for _, f := range doctor.Examine(cmd.Context(), s.Settings, s.Client) {
				word := "ok  "
				if f.Problem != "" {
					word = "FAIL"
					failure = cli.ExitFailed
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
