package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/auth"
	"github.com/agentshim/agentshim/services/worker"
)

func gatewayCommand() *cobra.Command {
	return addSettingFlags(&cobra.Command{
		Use: "gateway", Short: "Run the stateless gateway alone, on NATS and Redis", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd, map[string]string{"SHIM_LISTEN": ":9910", "SHIM_LOG_FORMAT": "json", "SHIM_LOG_DIR": config.LogToStdout})
			if err != nil {
				return err
			}
			_, err = auth.Open(settings)
			if err := errors.Join(needRemotes(settings), err); err != nil {
				return err
			}
			return service{name: "agentshim-gateway", settings: settings, hasGateway: true}.run(cmd.Context())
		},
	}, "listen", "public-url", "permission", "log-level")
}

func workerCommand() *cobra.Command {
	return addSettingFlags(&cobra.Command{
		Use: "worker", Short: "Run a worker for one agent, on NATS and Redis", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd, map[string]string{"SHIM_ISOLATION": "context", "SHIM_LOG_FORMAT": "json", "SHIM_LOG_DIR": config.LogToStdout})
			if err != nil {
				return err
			}
			err = needRemotes(settings)
			if settings.Agent == "" {
				err = errors.Join(err, errors.New("the agent is missing: set SHIM_AGENT to claude, codex or gemini"))
			}
			if err != nil {
				return err
			}
			return service{name: "agentshim-worker", settings: settings, agents: []string{settings.Agent}, started: logReadiness}.run(cmd.Context())
		},
	}, "agent", "listen", "data-dir", "workdir", "isolation", "log-level")
}

func logReadiness(ctx context.Context, _ string, workers map[string]*worker.Worker) {
	for agent, w := range workers {
		readiness := w.Readiness(ctx)
		if readiness.Ready {
			slog.InfoContext(ctx, "agent ready", "agent", agent, "version", readiness.Version, "login", readiness.Login, "limits", readiness.Limits)
		} else if ctx.Err() == nil {
			slog.ErrorContext(ctx, "agent not ready", "agent", agent, "problem", readiness.Problem)
		}
	}
}
