package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/internal/serve"
	"github.com/agentshim/agentshim/pkg/config"
)

const (
	defaultServeAddress   = "127.0.0.1:9910"
	defaultGatewayAddress = ":9910"
	healthTimeout         = 3 * time.Second
)

func serveCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway and a worker for each agent in one process",
		Args:  cobra.NoArgs,
		RunE:  p.runServe,
	}
	addSettingFlags(cmd, listenFlag, publicURLFlag, dataDirFlag, workdirFlag, permissionFlag, isolationFlag, logLevelFlag)
	return cmd
}

func (p *Program) runServe(cmd *cobra.Command, _ []string) error {
	settings, err := p.loadSettings(cmd, map[string]string{"SHIM_LISTEN": defaultServeAddress, "SHIM_ISOLATION": "user"})
	if err != nil {
		return err
	}
	if err := serve.CheckIsolation(settings); err != nil {
		return err
	}
	token, err := serve.OwnerToken(settings, p.getenv("SHIM_TOKEN_FILE"))
	if err != nil {
		return err
	}
	settings.Token = token.Value
	if settings.NATSURL == "" {
		// Take the data folder over from an idle local engine.
		err := engine.Stop(cmd.Context(), settings, engine.IfIdle)
		if err != nil && !errors.Is(err, engine.ErrNotRunning) {
			return err
		}
	}
	return daemon.Daemon{
		Name:       "agentshim",
		Version:    p.Version,
		Settings:   settings,
		NewGateway: p.NewGateway,
		NewWorkers: p.NewWorkers,
		Agents:     serve.Agents(settings),
		OnStarted:  serve.Welcome{Out: p.Stdout, PublicURL: settings.PublicURL, Token: token}.Print,
	}.Run(cmd.Context())
}

func gatewayCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Run the stateless gateway alone, on NATS and Redis",
		Args:  cobra.NoArgs,
		RunE:  p.runGateway,
	}
	addSettingFlags(cmd, listenFlag, publicURLFlag, permissionFlag, logLevelFlag)
	return cmd
}

func (p *Program) runGateway(cmd *cobra.Command, _ []string) error {
	defaults := map[string]string{"SHIM_LISTEN": defaultGatewayAddress, "SHIM_LOG_FORMAT": "json", "SHIM_LOG_DIR": config.LogToStdout}
	settings, err := p.loadSettings(cmd, defaults)
	if err != nil {
		return err
	}
	// Report all mistakes now, not after the wait for Redis and NATS.
	if err := errors.Join(daemon.RequireRemotes(settings), p.CheckCallers(settings)); err != nil {
		return err
	}
	return daemon.Daemon{Name: "agentshim-gateway", Version: p.Version, Settings: settings, NewGateway: p.NewGateway}.Run(cmd.Context())
}

func workerCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a worker for one agent, on NATS and Redis",
		Args:  cobra.NoArgs,
		RunE:  p.runWorker,
	}
	addSettingFlags(cmd, agentFlag, listenFlag, dataDirFlag, workdirFlag, isolationFlag, logLevelFlag)
	return cmd
}

func (p *Program) runWorker(cmd *cobra.Command, _ []string) error {
	defaults := map[string]string{"SHIM_ISOLATION": "context", "SHIM_LOG_FORMAT": "json", "SHIM_LOG_DIR": config.LogToStdout}
	settings, err := p.loadSettings(cmd, defaults)
	if err != nil {
		return err
	}
	err = daemon.RequireRemotes(settings)
	if settings.Agent == "" {
		err = errors.Join(err, errors.New("the agent is missing: set SHIM_AGENT to claude, codex or gemini"))
	}
	if err != nil {
		return err
	}
	// This too is reported now, and not after the wait for Redis and NATS.
	if err := p.CheckWorker(settings); err != nil {
		return err
	}
	return daemon.Daemon{
		Name:       "agentshim-worker",
		Version:    p.Version,
		Settings:   settings,
		NewWorkers: p.NewWorkers,
		Agents:     []string{settings.Agent},
		OnStarted:  daemon.LogReadiness,
	}.Run(cmd.Context())
}

// healthCommand is the probe for container images, which hold no other HTTP client.
func healthCommand(p *Program) *cobra.Command {
	return &cobra.Command{
		Use:    "health",
		Short:  "Exit with 0 if the service at SHIM_LISTEN is ready",
		Args:   cobra.NoArgs,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			service := &client.Client{
				URL: "http://" + config.Reachable(cmp.Or(p.getenv("SHIM_LISTEN"), defaultGatewayAddress)),
				// Unlike the default transport, this one ignores HTTP_PROXY.
				HTTP: &http.Client{Timeout: healthTimeout, Transport: &http.Transport{DisableKeepAlives: true}},
			}
			if err := service.CheckReady(cmd.Context()); err != nil {
				fmt.Fprintln(p.Stderr, err)
				return exitFailed
			}
			return nil
		},
	}
}
