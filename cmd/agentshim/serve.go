package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker"
)

func serveCommand() *cobra.Command {
	return addSettingFlags(&cobra.Command{
		Use: "serve", Short: "Run the gateway and a worker for each agent in one process", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd, map[string]string{"SHIM_LISTEN": "127.0.0.1:9910", "SHIM_ISOLATION": "user"})
			if err != nil {
				return err
			}
			if (settings.CallersFile != "" || settings.OIDCIssuer != "") && settings.Isolation != config.IsolateContext {
				return errors.New("other callers' turns would run as you, with your logins and files: set SHIM_ISOLATION=context")
			}
			token := `$SHIM_TOKEN`
			if file := os.Getenv("SHIM_TOKEN_FILE"); settings.Token == "" || file != "" {
				token = "$(cat " + shellescape.Quote(cmp.Or(file, settings.TokenFile())) + ")"
			}
			if settings.Token == "" {
				if settings.Token, err = ownerToken(settings); err != nil {
					return err
				}
			}
			if settings.NATSURL == "" {
				if err := evictEngine(cmd.Context(), settings, false); err != nil && !errors.Is(err, engine.ErrNotRunning) {
					return err
				}
			}
			return service{
				name: "agentshim", settings: settings, hasGateway: true, agents: agentsToServe(settings),
				started: func(ctx context.Context, address string, workers map[string]*worker.Worker) {
					printWelcome(ctx, cmd.OutOrStdout(), settings, address, token, workers)
				},
			}.run(cmd.Context())
		},
	}, "listen", "public-url", "data-dir", "workdir", "permission", "isolation", "log-level")
}

// agentsToServe includes those whose CLI is missing, so that a call is told at once how to install
// it. On a shared NATS such a worker would fail jobs that another could run.
func agentsToServe(settings *config.Settings) []string {
	return slices.DeleteFunc(settings.Agents(), func(agent string) bool {
		_, err := exec.LookPath(cmp.Or(settings.ExpandHome(settings.ForAgent(agent, "BIN")), append(settings.Custom.Agents[agent].Command, agent)[0]))
		return settings.NATSURL != "" && err != nil
	})
}

// ownerToken reads the owner's token, and makes it the first time.
func ownerToken(settings *config.Settings) (string, error) {
	stored, err := config.ReadText(settings.TokenFile())
	if token := strings.TrimSpace(stored); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := rand.Text()
	if err = os.MkdirAll(settings.StateDir(), 0o700); err == nil {
		err = os.WriteFile(settings.TokenFile(), []byte(token+"\n"), 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
	}
	return token, nil
}

// printWelcome gives the token as a shell expression, so that it stays out of logs.
func printWelcome(ctx context.Context, out io.Writer, settings *config.Settings, address, token string, workers map[string]*worker.Worker) {
	url := cmp.Or(settings.PublicURL, "http://"+config.Reachable(address)) + "/mcp"
	fmt.Fprintf(out, "\nagentshim is listening.\n\n  URL     %s\n  Token   %s\n\n", url, token)
	for _, agent := range slices.Sorted(maps.Keys(workers)) {
		readiness := workers[agent].Readiness(ctx)
		if ctx.Err() != nil {
			return
		}
		fmt.Fprint(out, describeReadiness(agent, readiness))
	}
	fmt.Fprintf(out, "\nTo add it to Claude Code:\n\n  claude mcp add --transport http agentshim %s --header \"Authorization: Bearer %s\"\n\n", url, token)
	fmt.Fprint(out, "For another client, see `agentshim connect --help`. To watch the agents, run `agentshim console`.\n\n")
}

func describeReadiness(agent string, readiness bus.Readiness) string {
	if !readiness.Ready {
		return fmt.Sprintf("  %-7s not ready: %s\n", agent, readiness.Problem)
	}
	text := fmt.Sprintf("  %-7s ready: version %s, using %s\n", agent, readiness.Version, readiness.Login)
	for _, limit := range readiness.Limits {
		text += "          " + limit + "\n"
	}
	return text
}
