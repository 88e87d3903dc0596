package cli

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/caarlos0/env/v11"
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// settingFlag is a flag that sets the same thing as an environment variable.
type settingFlag struct {
	name     string
	variable string
	help     string
}

var (
	listenFlag     = settingFlag{"listen", "SHIM_LISTEN", "the address to listen on"}
	publicURLFlag  = settingFlag{"public-url", "SHIM_PUBLIC_URL", "the address that clients use"}
	dataDirFlag    = settingFlag{"data-dir", "SHIM_DATA_DIR", "the folder for state and workspaces"}
	workdirFlag    = settingFlag{"workdir", "SHIM_WORKDIR", "the folder that agents work in, instead of private workspaces"}
	permissionFlag = settingFlag{"permission", "SHIM_PERMISSION", "the default permission: read, edit or full"}
	isolationFlag  = settingFlag{"isolation", "SHIM_ISOLATION", "what confines an agent: user or context"}
	agentFlag      = settingFlag{"agent", "SHIM_AGENT", "the agent to serve"}
	logLevelFlag   = settingFlag{"log-level", "SHIM_LOG_LEVEL", "the lowest level to log: debug, info, warn or error"}

	settingFlags = []settingFlag{
		listenFlag, publicURLFlag, dataDirFlag, workdirFlag, permissionFlag, isolationFlag, agentFlag, logLevelFlag,
	}
)

func addSettingFlags(cmd *cobra.Command, flags ...settingFlag) {
	for _, flag := range flags {
		cmd.Flags().String(flag.name, "", fmt.Sprintf("%s (%s)", flag.help, flag.variable))
	}
}

// loadSettings takes each setting from the command's flags, or else from the environment, or else from the command's defaults.
func (p *Program) loadSettings(cmd *cobra.Command, defaults map[string]string) (*config.Settings, error) {
	environment := env.ToMap(p.Environment)
	// Flags are found by name, so the --permission of `ask` is checked as a setting too.
	for _, setting := range settingFlags {
		if setting == agentFlag && cmd.Name() != "worker" {
			continue // Elsewhere --agent is a filter, and may name an agent that only the gateway knows.
		}
		if flag := cmd.Flags().Lookup(setting.name); flag != nil && flag.Changed {
			environment[setting.variable] = flag.Value.String()
		}
	}
	for name, value := range defaults {
		if strings.TrimSpace(environment[name]) == "" {
			environment[name] = value
		}
	}
	// Load returns settings even with an error, so that their secrets can be masked in it.
	settings, err := config.Load(environment)
	p.secrets = settings.Secrets()
	// OpenTelemetry's own logger would print the headers and addresses that it cannot parse, with the secrets in them.
	logger := telemetry.NewLogger(p.Stderr, slog.LevelError, settings.LogFormat == "json", p.secrets)
	otel.SetLogger(logr.FromSlogHandler(logger.Handler()))
	return settings, err
}

// getenv returns a variable as the user has set it. The settings, in contrast, replace NAME_FILE by NAME.
func (p *Program) getenv(name string) string { return env.ToMap(p.Environment)[name] }
