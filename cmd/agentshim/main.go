// Command agentshim serves coding-agent CLIs as tools that any MCP client can call.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/caarlos0/env/v11"
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"

	"github.com/agentshim/agentshim/internal/cli"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

func main() {
	root := newRoot()
	// Under these names it stands in for codex-gemini-mcp's two servers.
	if name := strings.TrimSuffix(strings.ToLower(filepath.Base(os.Args[0])), ".exe"); name == "codex-mcp" || name == "gemini-mcp" {
		root.SetArgs(append([]string{"stdio", strings.TrimSuffix(name, "-mcp")}, os.Args[1:]...))
	}
	var secrets redact.Secrets
	err := root.ExecuteContext(context.WithValue(context.Background(), secretsKey{}, &secrets))
	if exit, ok := errors.AsType[cli.Exit](err); ok {
		os.Exit(int(exit))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "agentshim:", secrets.String(err.Error()))
		os.Exit(int(cli.ExitError))
	}
}

// secretsKey leads to where a command notes the secrets of its settings, for main to mask in its error.
type secretsKey struct{}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use: "agentshim", Short: "Serve Claude Code, Codex and Gemini CLI as tools for any MCP client",
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(cli.Commands(openSession)...)
	root.AddCommand(serveCommand(), gatewayCommand(), workerCommand(), stdioCommand(), engineCommand(), doctorCommand(), healthCommand(), &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "agentshim", version()) },
	})
	return root
}

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return cmp.Or(release, "dev")
}

// settingFlags are the settings that are also flags: the variable and the help for each.
var settingFlags = map[string][2]string{
	"listen":     {"SHIM_LISTEN", "address to listen on"},
	"public-url": {"SHIM_PUBLIC_URL", "address that clients use"},
	"data-dir":   {"SHIM_DATA_DIR", "folder for state and workspaces"},
	"workdir":    {"SHIM_WORKDIR", "folder that agents work in, instead of private workspaces"},
	"permission": {"SHIM_PERMISSION", "default permission: read, edit or full"},
	"isolation":  {"SHIM_ISOLATION", "user or context"},
	"agent":      {"SHIM_AGENT", "the agent to serve"},
	"log-level":  {"SHIM_LOG_LEVEL", "debug, info, warn or error"},
}

func addSettingFlags(cmd *cobra.Command, names ...string) *cobra.Command {
	for _, name := range names {
		cmd.Flags().String(name, "", settingFlags[name][1]+" ("+settingFlags[name][0]+")")
	}
	return cmd
}

// loadSettings lets flags outrank the environment, and that the command's own defaults.
func loadSettings(cmd *cobra.Command, defaults map[string]string) (*config.Settings, error) {
	environment := env.ToMap(os.Environ())
	for name, setting := range settingFlags {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed {
			environment[setting[0]] = flag.Value.String()
		}
	}
	for name, value := range defaults {
		environment[name] = cmp.Or(strings.TrimSpace(environment[name]), value)
	}
	settings, err := config.Load(environment)
	secrets := redact.Secrets(settings.Secrets())
	if noted, ok := cmd.Context().Value(secretsKey{}).(*redact.Secrets); ok {
		*noted = secrets
	}
	// Left to itself, OpenTelemetry prints the headers and addresses that it cannot read.
	logger := telemetry.NewLogger(os.Stderr, slog.LevelError, settings.LogFormat == "json", secrets)
	otel.SetLogger(logr.FromSlogHandler(logger.Handler()))
	return settings, err
}
